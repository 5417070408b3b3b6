# SPDX-License-Identifier: GPL-2.0-only
# What is drawn from the programs' --help: their completion, and their man pages.

# bash looks for a file with the name of the command.
build/completion/yonderd:
	@mkdir -p $(@D)
	$(Q)ln -sf yonder $@

build/completion/yonder: userspace/completion/yonder
	@mkdir -p $(@D)
	$(Q)cp $< $@

build/man/yonder.1: build/bin/yonder
build/man/yonderd.8: build/bin/yonderd
build/man/yonder.1 build/man/yonderd.8: build/man/%: docs/man/%.in scripts/build/manpage.sh
	$(call show,GEN,$@)
	@mkdir -p $(@D)
	$(Q)scripts/build/manpage.sh $< build/bin/$(basename $*) >$@

products += build/completion/yonder build/completion/yonderd build/man/yonder.1 build/man/yonderd.8

installs += build/completion/yonder:$(PREFIX)/share/bash-completion/completions:644
installs += build/completion/yonderd:$(PREFIX)/share/bash-completion/completions:link
installs += build/man/yonder.1:$(PREFIX)/share/man/man1:644
installs += build/man/yonderd.8:$(PREFIX)/share/man/man8:644
