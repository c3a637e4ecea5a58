TOOLS := $(CURDIR)/.tools

# As `mayfly bundle` builds the agent, so that Google's large clients are compiled once for everything but the race detector.
# The tag leaves out the Storage client's gRPC routing. A -tags flag replaces the one in GOFLAGS, so each repeats $(TAGS).
TAGS := disable_grpc_modules
export GOFLAGS += -trimpath -tags=$(TAGS)
export CGO_ENABLED := 0

.PHONY: build install dist demo docs test check lint test-tools test-gcp soak mutants bench fuzz tools clean

build:
	go build -o bin/ ./cmd/...

# Into GOBIN, which is ~/go/bin unless it is set.
install:
	go install ./cmd/mayfly

PLATFORMS := linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64
dist:
	.ci/dist $(PLATFORMS)

# Writes the command reference and the job's schema again. A test fails while they are out of date.
docs:
	go test -count=1 ./internal/laptop/cli -run TestGeneratedDocs -update

demo: build
	bin/mayfly demo

# The end-to-end tests run a binary that they build, so Go's test cache cannot tell when they are stale.
# `make check` has the vet.
test:
	CGO_ENABLED=1 go test -race -vet=off -count=1 -parallel 8 -timeout 40m ./...
	go test -vet=off ./test/sim

check: lint test-tools mutants

lint test-tools bench: export PATH := $(TOOLS)/bin:$(PATH)
lint test-tools: export TF_CLI_CONFIG_FILE := $(TOOLS)/terraformrc
lint test-tools: export CHECKPOINT_DISABLE := 1

# The linter's default cache is shared between checkouts, and replays findings under the other one's paths.
lint: export GOLANGCI_LINT_CACHE := $(TOOLS)/golangci-cache
lint: tools
	go vet -tags $(TAGS),tools,gcp ./...
	golangci-lint run
	ruff check .
	ruff format --check .
	mypy --strict --cache-dir $(TOOLS)/mypy-cache docs/examples
	shellcheck .ci/run .ci/install-tools .ci/dist .github/actions/run/step.sh docs/examples/ci/gcloud.sh images/boot/*.sh images/provision/*.sh images/files/docker-credential-mayfly
	terraform fmt -check -diff -recursive terraform
	tflint --chdir terraform --recursive

# The tests that need other programs: PyTorch, podman, gcloud, curl, Terraform and Packer.
test-tools: tools
	go test -tags $(TAGS),tools -vet=off -count=1 -parallel 4 -timeout 40m -v ./test/tools

# Runs small jobs on a real deployment, for a few cents. It needs gcloud and the right to preempt its VMs.
NAME := main
test-gcp:
	PROJECT='$(PROJECT)' NAME='$(NAME)' go test -tags $(TAGS),gcp -count=1 -timeout 2h -v ./test/gcp

# Simulates jobs under faults, in worlds of twenty whose seeds count up from SEED. The default is one that no earlier run has used.
JOBS := 100000
SEED := $(shell date +%s)00000
soak:
	go test -count=1 -timeout 0 -v -run TestThePromisesHold ./test/sim -soak -jobs $(JOBS) -seed $(SEED)

# Breaks each rule of the design in turn, and expects the simulation to notice.
mutants:
	go test -tags $(TAGS),tools -vet=off -count=1 -timeout 40m -v ./test/sim/mutants

# Each benchmark runs once, and repeats within itself what is short. BENCH picks some by name.
BENCH := .
bench: tools
	go test -run '^$$' -bench '$(BENCH)' -benchtime 1x -timeout 2h ./test/bench

# Each target runs for this long. What one finds is written under its package's testdata, and fails `make test` from then on.
FUZZTIME := 1m
FUZZ := go test -run '^$$' -fuzztime $(FUZZTIME) -fuzzminimizetime 100x -fuzz
fuzz:
	$(FUZZ) '^FuzzParse$$' ./internal/core/spec
	$(FUZZ) '^FuzzDecodePush$$' ./internal/cloud/events
	$(FUZZ) '^FuzzAuditEntry$$' ./internal/cloud/events
	$(FUZZ) '^FuzzManifest$$' ./internal/cloud/snapshot

tools:
	.ci/install-tools $(TOOLS)

clean:
	rm -rf bin dist $(TOOLS)
