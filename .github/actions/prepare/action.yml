# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

name: Prepare for softib
description: Lets an Ubuntu runner build softib's roots and run its guests.

runs:
  using: composite
  steps:
    - shell: bash
      run: |
        sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
        [ ! -e /dev/kvm ] || sudo chmod a+rw /dev/kvm
