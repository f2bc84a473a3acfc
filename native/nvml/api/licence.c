/* A vGPU guest's licence. Bare metal has no feature to license. */
#include "../core/answer.h"

static unsigned feature_code(int64_t brand) {
    switch (brand) {
    case NVML_BRAND_NVIDIA_VWS:
        return NVML_GRID_LICENSE_FEATURE_CODE_NVIDIA_RTX;
    case NVML_BRAND_NVIDIA_CLOUD_GAMING:
        return NVML_GRID_LICENSE_FEATURE_CODE_GAMING;
    case NVML_BRAND_NVIDIA_VCS:
        return NVML_GRID_LICENSE_FEATURE_CODE_COMPUTE;
    default:
        return NVML_GRID_LICENSE_FEATURE_CODE_VGPU;
    }
}

static nvmlReturn_t put_licence(const struct view *view, nvmlGridLicensableFeatures_t *out) {
    decaf_span product = OPTIONAL_SLOT_OR(virtualization_licensed_product, 0);
    nvmlGridLicensableFeature_t *feature = out->gridLicensableFeatures;
    out->isGridLicenseSupported = product != 0;
    out->licensableFeaturesCount = product != 0;
    if (!product) return NVML_SUCCESS;
    *feature = (nvmlGridLicensableFeature_t){
        .featureCode = feature_code(view->gpu->brand),
        .featureState = OPTIONAL_SLOT(virtualization_licensed) != 0,
        .featureEnabled = true,
        .licenseExpiry.status = NVML_GRID_LICENSE_EXPIRY_NOT_APPLICABLE,
    };
    return put_text(view, product, feature->productName, sizeof feature->productName);
}

nvmlReturn_t nvmlDeviceGetGridLicensableFeatures_v4(nvmlDevice_t device,
                                                    nvmlGridLicensableFeatures_t *out) {
    ANSWER(FACT, device, out, put_licence(view, out));
}
