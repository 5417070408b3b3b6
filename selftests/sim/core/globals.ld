/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Gathers the module's variables, for machine.c. Each has a section of its own name, and
 * what the sanitizers keep has one more dot.
 */
SECTIONS {
	.module_globals ALIGN(64) : {
		globals_start = .;
		*libmodule.a:*(.data.[!.]* .bss.[!.]*)
		. = ALIGN(64);
		globals_end = .;
	}
} INSERT BEFORE .data;
