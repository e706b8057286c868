# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#
# Builds the products into $(OUT)/products, and installs them. The rig runs this in the
# toolchain root; `make KDIR=tree` runs it with the machine's own tools.

PREFIX ?= /usr/local
# Where libibverbs looks, whatever the prefix.
PROVIDER_DIR ?= /usr/lib/x86_64-linux-gnu/libibverbs
# Each kernel and configuration has its own objects.
VARIANT ?= stock
MO ?= $(OUT)/module-$(VARIANT)

products := $(OUT)/products
module := $(products)/softib-$(VARIANT).ko
export CARGO_TARGET_DIR := $(OUT)/target

# A product is replaced in one step, and only by a build that succeeded.
publish = mkdir -p $(dir $2) && strip --strip-debug -o $(OUT)/$(notdir $2).new $1 && \
	mv $(OUT)/$(notdir $2).new $2

.PHONY: objects module tools clients install

objects:
	mkdir -p $(MO)
	$(MAKE) -C $(KDIR) M=$(CURDIR)/drivers/infiniband/sw/softib MO=$(MO) CONFIG_RDMA_SOFTIB=m modules

module: objects
	$(call publish,$(MO)/softib.ko,$(module))

provider_abi = $(shell sed -n 's/^set(IBVERBS_PABI_VERSION "\(.*\)")/\1/p' $(RDMA_CORE_SOURCE)/CMakeLists.txt)

tools:
	$(if $(RDMA_CORE_SOURCE),,$(error Set RDMA_CORE_SOURCE to the source of the installed rdma-core))
	cargo build --quiet --release --package softib --package softib-provider
	$(call publish,$(CARGO_TARGET_DIR)/release/softib,$(products)/bin/softib)
	$(call publish,$(CARGO_TARGET_DIR)/release/libsoftib.so,$(products)/libsoftib-rdmav$(provider_abi).so)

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

release = $(shell grep -aoP 'vermagic=\K\S+' $(module))

install:
	$(if $(wildcard $(module)),,$(error Nothing to install: run make first, with the same KDIR))
	install -Dm644 $(module) "$(DESTDIR)/usr/lib/modules/$(release)/updates/softib.ko"
	install -Dm644 -t "$(DESTDIR)$(PROVIDER_DIR)" $(products)/libsoftib-rdmav*.so
	install -Dm644 -t "$(DESTDIR)/etc/libibverbs.d" tools/provider/softib.driver
	install -Dm755 -t "$(DESTDIR)$(PREFIX)/bin" $(products)/bin/softib
	$(if $(DESTDIR),,/sbin/depmod $(release))
