# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#
# Builds the products into $(OUT)/products, and installs them. The rig runs this in the
# toolchain root; `make KDIR=tree` runs it with the machine's own tools.

PREFIX ?= /usr/local
# Where libibverbs looks, whatever the prefix.
PROVIDER_DIR ?= $(file <$(products)/provider-dir)
# Each kernel and configuration has its own objects.
VARIANT ?= stock
MO ?= $(OUT)/module-$(VARIANT)
SOURCE := $(CURDIR)/drivers/infiniband/sw/softib

products := $(OUT)/products
module := $(products)/softib-$(VARIANT).ko
export CARGO_TARGET_DIR := $(OUT)/target

# A product is replaced in one step, and only by a build that succeeded.
publish = mkdir -p $(dir $2) && strip --strip-debug -o $(OUT)/$(notdir $2).new $1 && \
	mv $(OUT)/$(notdir $2).new $2

.PHONY: objects module native tools plain-path rdma-core clients install install-module install-tools

# No BTF: pahole makes none for Rust, and only complains where there is no vmlinux.
objects:
	mkdir -p $(MO)
	$(MAKE) -C "$$KDIR" M=$(SOURCE) MO=$(MO) CONFIG_RDMA_SOFTIB=m CONFIG_DEBUG_INFO_BTF_MODULES= $(compilers) modules

module: objects
	$(call publish,$(MO)/softib.ko,$(module))

# Kbuild takes these from its command line only.
given = $(foreach name,CC RUSTC BINDGEN,$(if $(filter environment,$(origin $(name))),$(name)="$($(name))"))
llvm = $(if $(LLVM),,$(shell grep -qsx CONFIG_LD_IS_LLD=y "$$KDIR/.config" && echo LLVM=1))

# For a user's kernel. The module is built from a copy, because Kbuild cannot take every path.
native: plain-path
	tools/kernel-tree check "$$KDIR"
	tools/kernel-tree copy $(OUT)/source
	echo "Building the module, the provider and the command"
	$(MAKE) -f tools/rig/build.mk SOURCE=$(OUT)/source compilers='$(llvm) $(given)' module tools
	echo "Built for Linux $$(cat "$$KDIR/include/config/kernel.release") in $(products)"

ifndef RDMA_CORE_SOURCE
rdma_core := $(shell dpkg-query -Wf '$${source:Version}' libibverbs1 2>/dev/null)
RDMA_CORE_SOURCE := $(OUT)/rdma-core-$(subst :,-,$(rdma_core))
endif

provider_abi = $(shell sed -n 's/^set(IBVERBS_PABI_VERSION "\(.*\)")/\1/p' "$(RDMA_CORE_SOURCE)/CMakeLists.txt")

tools: rdma-core
	RDMA_CORE_SOURCE="$(RDMA_CORE_SOURCE)" cargo build --quiet --release --package softib --package softib-provider
	$(call publish,$(CARGO_TARGET_DIR)/release/softib,$(products)/bin/softib)
	$(call publish,$(CARGO_TARGET_DIR)/release/libsoftib_provider.so,$(products)/libsoftib-rdmav$(provider_abi).so)
	find $(products) -name 'libsoftib-rdmav*.so' ! -name '*v$(provider_abi).so' -delete
	$(products)/bin/softib manual $(products)/share
	strings "$$($(CC) -print-file-name=libibverbs.so)" | sed -n 's|/lib%s-rdmav.*||p' >$(products)/provider-dir

plain-path:
	$(if $(word 2,$(OUT)),$(error The build takes no space in a path: set SOFTIB_CACHE to one without))

rdma-core: plain-path
ifdef rdma_core
	[ -d $(RDMA_CORE_SOURCE) ] || tools/provider/fetch-rdma-core $(rdma_core) $(RDMA_CORE_SOURCE)
else
	$(if $(shell ls "$(RDMA_CORE_SOURCE)/libibverbs/driver.h" 2>/dev/null),,$(error $(no_source)))
endif

no_source := Install libibverbs-dev with apt, or set RDMA_CORE_SOURCE to the source tree of the installed rdma-core

# These rules have OUT in their targets, and for `install` it may hold a space.
ifeq ($(MAKECMDGOALS),clients)
client_library := $(wildcard selftests/clients/lib/*.c)
client_headers := $(wildcard selftests/clients/*.h selftests/clients/lib/*.h)
client_objects := $(client_library:selftests/%.c=$(OUT)/%.o)
.SECONDARY:

clients: $(patsubst selftests/clients/%.c,$(products)/bin/%,$(wildcard selftests/clients/*.c))

clients: $(products)/bin/decode_lane

# Not through cargo, which would first build the benchmarks' dependencies.
$(products)/bin/decode_lane: rust/phy/examples/decode_lane.rs rust/phy/tests/common/reference.rs
	rustc --edition 2021 -O --out-dir $(OUT)/clients $<
	$(call publish,$(OUT)/clients/decode_lane,$@)

$(OUT)/clients/%.o: selftests/clients/%.c $(client_headers)
	mkdir -p $(@D)
	$(CC) -O2 -Wall -Wextra -Werror -c -o $@ $<

$(products)/bin/%: $(OUT)/clients/%.o $(client_objects)
	$(CC) -pthread -o $(OUT)/clients/$* $^ -libverbs -lrdmacm
	$(call publish,$(OUT)/clients/$*,$@)
endif

release = $(shell grep -saoP 'vermagic=\K\S+' "$(module)")

install: install-module install-tools

install-module:
	$(if $(release),,$(error Nothing to install: run make first, with the same KDIR))
	install -Dm644 "$(module)" "$(DESTDIR)/usr/lib/modules/$(release)/updates/softib.ko"
	$(if $(DESTDIR),,/sbin/depmod $(release))

install-tools:
	$(if $(PROVIDER_DIR),,$(error Nothing to install: run make first. If you have, set PROVIDER_DIR))
	install -Dm644 -t "$(DESTDIR)$(PROVIDER_DIR)" "$(products)"/libsoftib-rdmav*.so
	install -Dm644 -t "$(DESTDIR)/etc/libibverbs.d" tools/provider/softib.driver
	install -Dm755 -t "$(DESTDIR)$(PREFIX)/bin" "$(products)/bin/softib"
	find "$(products)/share" -type f -printf '%P\n' | \
		xargs -I {} install -Dm644 "$(products)/share/{}" "$(DESTDIR)$(PREFIX)/share/{}"
