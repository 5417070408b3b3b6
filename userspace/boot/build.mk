# SPDX-License-Identifier: GPL-2.0-only
# What sets a host up at boot: systemd's units, udev's rules, and the files to edit.

SYSCONFDIR ?= $(if $(filter /usr /usr/local,$(PREFIX)),,$(PREFIX))/etc
SYSTEMDDIR ?= $(PREFIX)/lib/systemd
UDEVDIR ?= $(PREFIX)/lib/udev

boot-units := $(addprefix build/boot/,yonderd.service yonderd-store.service yonderd-linger.service \
	run-yonderd.mount yonder.service yonder-disks.service yonder-disk@.service)
boot-paths := -e s,@BINDIR@,$(BINDIR),g -e s,@CONFDIR@,$(SYSCONFDIR)/yonder,g \
	-e s,@SYSTEMDDIR@,$(SYSTEMDDIR),g -e s,@STORE@,backed:/run/yonderd/store:/var/lib/yonderd/store,g

$(eval $(call stamp,build/boot/paths,$$(boot-paths)))

build/boot/%: userspace/boot/%.in build/boot/paths
	$(Q)rm -f $@ && sed $(boot-paths) $< >$@

products += $(boot-units) build/boot/yonder-generator build/boot/yonder-release-disks

installs += $(boot-units:%=%:$(SYSTEMDDIR)/system:644)
installs += build/boot/yonder-generator:$(SYSTEMDDIR)/system-generators:755
installs += build/boot/yonder-release-disks:$(SYSTEMDDIR):755
installs += userspace/boot/60-yonder.rules:$(UDEVDIR)/rules.d:644
installs += userspace/boot/sysusers.d/yonder.conf:$(PREFIX)/lib/sysusers.d:644

configs += userspace/boot/yonder.conf:$(SYSCONFDIR)/yonder
configs += userspace/boot/disks:$(SYSCONFDIR)/yonder
configs += userspace/boot/modprobe.d/yonder.conf:$(SYSCONFDIR)/modprobe.d
