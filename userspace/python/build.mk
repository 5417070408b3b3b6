# SPDX-License-Identifier: MIT

# Where Debian's Python looks: in one place for all its versions under /usr, else in one for each.
python-version = $(shell /usr/bin/python3 -c 'import sys; print("%d.%d" % sys.version_info[:2])' \
	2>/dev/null)
PYTHONDIR ?= $(PREFIX)/lib/python$(or $(if $(filter /usr,$(PREFIX)),,$(python-version)),3)/dist-packages

python-files := $(wildcard userspace/python/yonder/*.py) userspace/python/yonder/py.typed

installs += $(python-files:%=%:$(PYTHONDIR)/yonder:644)
