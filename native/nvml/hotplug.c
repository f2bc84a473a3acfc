/* Drain a GPU, remove it and find it again. The agent does the last two, as the kernel would. */
#include <driver_socket.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/prctl.h>

#include "change.h"
#include "hold.h"

#define AGENT_SECONDS 30
#define SHOW_SECONDS 10
#define SIGN(slot, value) (HAS_SLOT(slot) ? ((struct decaf_gpu *)view->gpu)->slot = (value) : 0)

static int connect_beside_state(const char *socket_name, int seconds) {
    char folder[PATH_MAX];
    const char *state = decaf_state_path();
    snprintf(folder, sizeof folder, "%.*s.", (int)(strlen(state) - strlen(basename(state))), state);
    return connect_to_agent(folder, socket_name, seconds);
}

/* Returns once sysfs, /metrics and the journal show a setter's change, if an agent runs. The change
 * stands whatever the agent does, so the setter does not fail. */
void decaf_wait_until_shown(void) {
    char reply[512];
    ssize_t size = 0;
    int agent = connect_beside_state(SYNC_SOCKET, SHOW_SECONDS);
    if (agent < 0) return;
    if (send(agent, "show", 4, MSG_NOSIGNAL) == 4)
        while ((size = recv(agent, reply, sizeof reply - 1, 0)) < 0 && errno == EINTR) continue;
    close(agent);
    reply[size > 0 ? size : 0] = 0;
    if (*reply != 'x')
        decaf_complain("the change is made, but node-agent has not shown it in sysfs and the kernel"
                       " log: %s", *reply ? reply + 1 : "it does not answer");
}

/* Sends three words. Returns the agent's answer, which is one of NVML's codes, or NO_AGENT. */
static int send_request(const char *verb, const char *first, const char *second) {
    char text[PATH_MAX];
    int agent = connect_beside_state(DRIVER_SOCKET, AGENT_SECONDS);
    if (agent < 0) return errno == EAGAIN ? NVML_ERROR_TIMEOUT : NO_AGENT;
    ssize_t size = sprintf(text, "%s%c%.200s%c%.200s", verb, 0, first, 0, second) + 1;
    if (send(agent, text, size, MSG_NOSIGNAL) == size)
        while ((size = recv(agent, text, sizeof text - 1, 0)) < 0 && errno == EINTR) continue;
    close(agent);
    text[size > 0 ? size : 0] = 0;
    return *text == 'x' ? atoi(text + 1) : NVML_ERROR_TIMEOUT;
}

int decaf_ask(const char *request, unsigned number) {
    char digits[16];
    snprintf(digits, sizeof digits, "%u", number);
    return send_request("nvml", request, digits);
}

/* For the journal. It also works after an Init that has failed. An empty id stands for all GPUs. */
void decaf_report_failed_reset(const char *gpu_id, const char *cause) {
    if (*decaf_state_path()) send_request("reset-failed", gpu_id, cause);
}

/* Say who has taken a step, for the journal. */
void decaf_sign(const struct view *view) {
    int64_t name[2] = {0};
    touch(view, SETTINGS);
    prctl(PR_GET_NAME, name);
    SIGN(setter_pid, getpid()), SIGN(setter_uid, geteuid());
    SIGN(setter_name, name[0]), SIGN(setter_name_end, name[1]);
}

/* It finds a GPU that is draining or lost too. */
static nvmlReturn_t select_at(struct view *view, const nvmlPciInfo_t *pci, unsigned *index) {
    struct list gpus = gpus_of(view);
    for (*index = 0; *index < gpus.count; ++*index) {
        gpu_t *gpu = view->gpu = entry(gpus, *index);
        if (gpu->pci_domain == pci->domain && gpu->pci_bus == pci->bus &&
            gpu->pci_slot == pci->device && decaf_is_reachable(gpu))
            return NVML_SUCCESS;
    }
    return NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceQueryDrainState(nvmlPciInfo_t *pci, unsigned *out) {
    unsigned index;
    ANSWER_NODE(pci && out, select_at(view, pci, &index) ?: PUT(out, view->gpu->draining))
}

/* As in the driver, persistence mode holds the GPU. */
static nvmlReturn_t drain(const struct view *view, unsigned state) {
    struct decaf_gpu *gpu = touch(view, SETTINGS);
    if (state && gpu->persistence_mode == 1) return NVML_ERROR_IN_USE;
    decaf_sign(view);
    return SET(draining, state);
}

nvmlReturn_t nvmlDeviceModifyDrainState(nvmlPciInfo_t *pci, unsigned state) {
    unsigned index;
    CHANGE_NODE(pci && state <= 1, select_at(view, pci, &index) ?: drain(view, state))
}

static nvmlReturn_t index_at(const nvmlPciInfo_t *pci, unsigned *index) {
    ANSWER_NODE(pci, select_at(view, pci, index))
}

static nvmlReturn_t ask(const char *request, unsigned number) {
    int answer = decaf_ask(request, number);
    return answer == NO_AGENT ? NVML_ERROR_NOT_SUPPORTED : (nvmlReturn_t)answer;
}

/* `leaves_the_bus` is NVML_DETACH_GPU_REMOVE. Otherwise the GPU is only unbound. */
nvmlReturn_t nvmlDeviceRemoveGpu_v2(nvmlPciInfo_t *pci, unsigned leaves_the_bus, unsigned link) {
    unsigned index;
    return index_at(leaves_the_bus <= 1 && link <= 1 ? pci : NULL, &index)
               ?: ask(leaves_the_bus ? "remove" : "unbind", index);
}

nvmlReturn_t nvmlDeviceRemoveGpu(nvmlPciInfo_t *pci) { return nvmlDeviceRemoveGpu_v2(pci, 0, 0); }

static nvmlReturn_t check(bool valid) { ANSWER_NODE(valid, NVML_SUCCESS) }

/* An address of all zeros stands for the whole bus. */
nvmlReturn_t nvmlDeviceDiscoverGpus(nvmlPciInfo_t *pci) {
    return check(pci) ?: ask("discover", pci->domain << 16 | pci->bus << 8 | pci->device);
}
