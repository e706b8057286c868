# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

define help
make run       set everything up and show softib at work in a guest
make test      lint, host tests, KUnit and the selftests
                 TEST=name KERNEL=stock,rt,debug CASE=text
make vm        a guest with the fabric up: runs CMD, or else a shell
                 CMD='...' SHARE=dir TOPOLOGY=file KERNEL=debug FABRIC=none
                 GUESTS=n TIMEOUT=seconds CPUS=n MEMORY=MiB
                 BUILD=no|module,tools,clients
make bench     softib against Soft-RoCE and Soft-iWARP, as tables and a plot
                 CELL=core,xrc,ber,edr,wide,fabric,pci,codecs or part of a name
                 PEERS=softib,uncoded,rxe,siw ROUNDS=n QUICK=yes
make fuzz      fuzz each parser for ten minutes
                 TARGET=name SECONDS=n
make soak      a million simulated schedules, two minutes of writes, then 30 minutes of faults
                 SECONDS=n
make lint      rustfmt, clippy, rustdoc and shellcheck
make doc       the rustdoc of every crate
make shell     the toolchain, outside any guest: runs CMD, or else a shell
make           the module, provider and command, for Debian's kernel
                 KDIR=tree builds for that kernel, with this machine's tools
make install   install what make built, with man pages and shell completions
                 KDIR=tree DESTDIR=dir PREFIX=/usr/local PROVIDER_DIR=dir
make tools     only the provider and command, with this machine's tools
make install-tools  install those
make in-tree   add the driver to a kernel's source, as CONFIG_RDMA_SOFTIB
                 KDIR=tree
make test-in-tree  build such a kernel and test the driver, built in and as a module
make deb       Debian packages of the module, and of the provider and command
make test-deb  install, use and purge the packages in a clean guest
make clean     remove this checkout's build output and logs

Downloads and build output go to $(SOFTIB_CACHE); SOFTIB_CACHE moves them.
endef

# These reach the rig exactly as typed: make expands no $ in them.
options := BUILD CASE CELL CMD CPUS FABRIC GUESTS KERNEL MEMORY PEERS QUICK ROUNDS SECONDS SHARE TARGET TEST TIMEOUT TOPOLOGY
given := $(foreach name,$(options),$(if $(filter command,$(origin $(name))),$(name)))
$(foreach name,$(given),$(eval export RIG_$(name) := $$(value $(name))))
unexport $(options)
MAKEOVERRIDES :=

# `sudo make install` installs what the user built.
home := $(if $(and $(SUDO_USER),$(filter install install-tools,$(MAKECMDGOALS))),$(wildcard ~$(SUDO_USER)),$(HOME))
export SOFTIB_CACHE ?= $(or $(XDG_CACHE_HOME),$(home)/.cache)/softib
export SOFTIB_OUT := $(SOFTIB_CACHE)/checkout-$(shell pwd -P | sha256sum | cut -c-12)

rig := tools/rig/launch
build := $(MAKE) -s --no-print-directory -f tools/rig/build.mk
# With this machine's tools. Each of the user's kernels has its own module.
native := $(build) OUT="$$SOFTIB_OUT/native" VARIANT=$$(realpath -m -- "$${KDIR:-.}" | sha256sum | cut -c-12)

.PHONY: all run test vm bench fuzz soak lint doc shell install tools install-tools \
	in-tree deb test-in-tree test-deb clean help

all:
ifdef KDIR
	@+$(native) native
else
	@tools/rig/enter demo $(rig) build
endif

run doc deb test-in-tree:
	@tools/rig/enter demo $(rig) $@

test-deb:
	@tools/rig/enter clean $(rig) $@

test vm bench fuzz lint:
	@tools/rig/enter guest $(rig) $@

soak:
	@tools/rig/enter guest env SOFTIB_SCHEDULES=1000000 \
		cargo test --quiet --package softib-transport schedules_match_the_model
	@RIG_CMD="KERNEL=stock WRITE_SECONDS=60 CASE='writes are repeated' /rig/selftests/link/fault_rules.sh" \
		tools/rig/enter guest $(rig) vm
	@seconds=$${RIG_SECONDS:-1800}; RIG_KERNEL=debug RIG_TIMEOUT=$$((seconds + 3600)) \
		RIG_CMD="KERNEL=debug SOAK_SECONDS=$$seconds SOAK_RELOADS=$$((seconds / 18)) /rig/selftests/stress/soak.sh" \
		tools/rig/enter guest $(rig) vm

shell:
	@tools/rig/enter guest bash -c "$${RIG_CMD:-bash}"

install:
	@+$(if $(KDIR),$(native),$(build) OUT="$$SOFTIB_OUT") install

tools install-tools:
	@+$(native) $@

in-tree:
	@tools/kernel-tree add "$${KDIR:?name the kernel source with KDIR=tree}"

clean:
	rm -rf "$$SOFTIB_OUT"

help:
	@:$(info $(help))
