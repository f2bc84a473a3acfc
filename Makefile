PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)
export LC_ALL := C.UTF-8
export PYTHONWARNINGS := ignore:DSA is deprecated
# The tests start Python hundreds of times, and each would compile what it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: build demo check quick-tests test stress judges lint format sanity bench payload dist docs clean

build: .venv/.installed
	@$(MAKE) --no-print-directory -s -C native PYTHON="$(BIN)/python"

demo: build .venv/.with-demo
	examples/demo/run

# TESTS passes arguments to pytest, such as TESTS='-m "not lab"'.
# The Go programs that the tests build run for moments, so they are not optimised.
test: export GOFLAGS += -trimpath '-gcflags=all=-N -l -dwarf=false'
test: export GOGC := off
test: export GOMEMLIMIT := 1GiB
test: export CGO_CFLAGS := -O0
test: build .venv/.with-dev
	pytest -n 3 --dist loadgroup --no-loadscope-reorder --durations=15 $(TESTS) </dev/null

# For everyday work: lint, and beside it every test that needs no lab and no download.
check: build .venv/.with-dev
	@$(MAKE) --no-print-directory -j2 -O lint quick-tests LINT_ONCE=1

quick-tests: build .venv/.with-dev
	DECAF_QUICK=1 DECAF_NO_DOWNLOADS=1 pytest -q -rfE -n 4 --dist loadgroup -m "not lab" $(TESTS) </dev/null

# The full sizes, with a new seed unless DECAF_SEED gives one. TESTS works here too.
stress: build .venv/.with-dev
	DECAF_STRESS=1 DECAF_SEED=$${DECAF_SEED:-$$(date +%s)} pytest tests/stress $(TESTS) </dev/null

# DCGM is its prefix, such as /usr, and GPUD the program. Give either or both. VM=1 boots a VM.
judges: build .venv/.with-dev
	$(if $(DCGM)$(GPUD),,$(error give DCGM=PREFIX, GPUD=PROGRAM or both))
	DECAF_DCGM="$(DCGM)" DECAF_GPUD="$(GPUD)" DECAF_JUDGES_VM="$(VM)" \
	    pytest tests/judges/dcgm.py tests/judges/gpud.py $(TESTS) </dev/null

# ansible-lint takes a minute and has no cache, so with LINT_ONCE it runs only if these have changed.
ANSIBLE_INPUTS := .ansible-lint .config .gitignore Makefile pyproject.toml $(wildcard *.yml *.yaml)
ANSIBLE_INPUTS += examples meta molecule playbooks plugins roles

C_SOURCES := $(wildcard native/*/*.[ch] native/*/*/*.[ch])

format: .venv/.with-dev
	ruff format .
	clang-format -i $(C_SOURCES)

lint: build .venv/.with-dev
	ruff check .
	ruff format --check .
	mypy
	lint-imports --no-cache
	clang-format --dry-run --Werror $(C_SOURCES)
	$(MAKE) -s -C native OUT=../build/strict WARNINGS="-Wall -Wextra -Werror"
	@find $(ANSIBLE_INPUTS) -type f ! -name '*.pyc' -exec sha256sum {} + | sort >build/ansible.now
	$(if $(LINT_ONCE),cmp -s build/ansible.now build/ansible.passed ||) \
	    ANSIBLE_COLLECTIONS_PATH="$(CURDIR)/playbooks/collections" ansible-lint --offline </dev/null
	@mv build/ansible.now build/ansible.passed

sanity: .venv/.with-dev
	tools/sanity </dev/null

# PEER=path/to/libnvidia-ml.so.1 times that library too, and PEER_CTL=path/to/nvml-mock-ctl that ctl.
# TRACE=path/to/fault_trace.json plays InfiniteHBD's trace, which takes ten minutes.
# PARTS picks some, such as PARTS=library.
bench: build .venv/.with-dev
	PYTHONPATH=tests python -m bench $(if $(PEER),--peer "$(PEER)") \
		$(if $(PEER_CTL),--peer-ctl "$(PEER_CTL)") $(if $(TRACE),--trace "$(TRACE)") \
		$(PARTS) </dev/null

payload: .venv/.with-dev
	python -m decaf_controller.payload dist

dist: .venv/.with-dev
	python -m tools.dist dist/collection

docs: build
	python tools/reference.py

clean:
	rm -rf .venv build dist model/decaf_model/_native

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	"$(BIN)/pip" install --quiet --disable-pip-version-check --no-compile --editable .
	touch $@

.venv/.with-%: .venv/.installed
	"$(BIN)/pip" install --quiet --disable-pip-version-check --no-compile --editable ".[$*]"
	touch $@
