// SPDX-License-Identifier: GPL-2.0-only
/* The kinds of store, by name. */

#include "store/private.h"

static const struct store_kind *const kinds[] = {
	&heap_store, &huge_store, &shm_store, &dax_store, &file_store, &backed_store,
};

bool store_parse(struct store_config *config, const char *text)
{
	struct bytes name = { text, strcspn(text, ":") };
	const char *rest = text + name.len;

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		if (!bytes_are(name, kinds[i]->name))
			continue;
		config->kind = kinds[i];
		config->argument = *rest ? rest + 1 : NULL;
		return kinds[i]->argument ? *rest && rest[1] : !*rest;
	}
	return false;
}
