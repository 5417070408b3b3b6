# SPDX-License-Identifier: MIT

archives += lib/libyonder.a
lib/libyonder.a-srcs := $(wildcard userspace/lib/*.c)
lib/libyonder.a-cflags := $(LIBYONDER_CFLAGS) -fPIC -fno-plt -fno-semantic-interposition

libyonder-map := $(wildcard userspace/lib/*.map)

build/lib/libyonder.so.0: $(LIBYONDER) $(libyonder-map)
	$(call show,LD,$@)
	$(Q)$(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,-soname,$(@F) -Wl,--no-undefined -Wl,-z,nodelete \
		$(libyonder-map:%=-Wl,--version-script=%) -o $@ \
		-Wl,--whole-archive $< -Wl,--no-whole-archive

build/lib/libyonder.so: build/lib/libyonder.so.0
	$(Q)ln -sf $(<F) $@

# Written every time, because it depends on PREFIX.
build/lib/yonder.pc: FORCE
	@mkdir -p $(@D)
	@printf '%s\n' 'libdir=$(LIBDIR)' 'includedir=$(INCLUDEDIR)' '' 'Name: yonder' \
		"Description: Other hosts' memory over RDMA" 'Version: $(YONDER_VERSION)' \
		'Cflags: -I$${includedir}' 'Libs: -L$${libdir} -lyonder' >$@.new
	@mv -f $@.new $@

products += $(LIBYONDER) build/lib/libyonder.so build/lib/yonder.pc

installs += $(LIBYONDER):$(LIBDIR):644
installs += build/lib/libyonder.so.0:$(LIBDIR):644
installs += build/lib/libyonder.so:$(LIBDIR):link
installs += build/lib/yonder.pc:$(LIBDIR)/pkgconfig:644
installs += userspace/lib/yonder.h:$(INCLUDEDIR):644
installs += uapi/linux/yonder.h:$(INCLUDEDIR)/linux:644
installs += docs/man/libyonder.3:$(PREFIX)/share/man/man3:644
installs += docs/man/yonder.4:$(PREFIX)/share/man/man4:644
