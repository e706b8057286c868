# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#
# A project whose tests need InfiniBand. From the top of the checkout:
#   make vm SHARE=examples/ci CMD='make check'

check: /tmp/ports
	/tmp/ports

/tmp/ports: ports.c
	$(CC) -Wall -o $@ $< -libverbs
