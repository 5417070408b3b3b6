# SPDX-License-Identifier: MIT

# The interpreter whose headers build the package. Empty leaves the package out.
PYTHON ?= /usr/bin/python3

python-facts := $(if $(PYTHON),$(shell $(PYTHON) -c 'import sysconfig; \
	print(sysconfig.get_python_version(), sysconfig.get_path("include"))' 2>/dev/null))
python-version := $(word 1,$(python-facts))
PYTHON_INCLUDE ?= $(word 2,$(python-facts))

# Where Debian's Python looks: in one place for all its versions under /usr, else in one for each.
PYTHONDIR ?= $(PREFIX)/lib/python$(or $(if $(filter /usr,$(PREFIX)),,$(python-version)),3)/dist-packages

# yonder/ has a link to it, so that the package can be imported from a built tree.
python-extension := lib/python/_native.abi3.so
python-files := $(wildcard $(addprefix userspace/python/yonder/,*.py *.pyi py.typed))

# Once installed it is in LIBDIR/pythonX/dist-packages/yonder, and the loader may not search LIBDIR.
PYTHON_LDFLAGS ?= -Wl,--enable-new-dtags,-rpath,'$$ORIGIN/../../..'

plugins += $(python-extension)
$(python-extension)-srcs := $(wildcard userspace/python/*.c)
$(python-extension)-cflags := $(LIBYONDER_CFLAGS) $(addprefix -isystem ,$(PYTHON_INCLUDE)) \
	-fPIC -fno-plt -fvisibility=hidden
$(python-extension)-libs = -shared build/lib/libyonder.so.0 $(PYTHON_LDFLAGS)

.PHONY: python-headers
$(call objects,$(python-extension)): | python-headers
python-headers:
	@grep -qsE 'define PY_MINOR_VERSION\s+(1[1-9]|[2-9][0-9])' \
		$(firstword $(PYTHON_INCLUDE))/patchlevel.h || { \
		echo "The Python package needs the headers of Python 3.11 or later (python3-dev)."; \
		echo "Install them, name another interpreter with PYTHON=PATH, or give PYTHON= to do without."; \
		false; } >&2

ifneq ($(PYTHON),)
products += build/$(python-extension)
installs += $(patsubst %,%:$(PYTHONDIR)/yonder:644,build/$(python-extension) $(python-files))
endif
