// SPDX-License-Identifier: GPL-2.0-only
/*
 * A store whose segments lie in huge pages, which spare the NIC most of its
 * address translations. It takes them from the host's pool as it needs them.
 */

#include <stdlib.h>

#include "store/private.h"

static u64 host_figure(const char *field)
{
	FILE *file = fopen("/proc/meminfo", "re");
	char line[128];
	u64 value = 0;

	if (!file)
		return 0;
	while (fgets(line, sizeof(line), file))
		if (bytes_start_with(bytes_of(line), field))
			value = strtoull(line + strlen(field), NULL, 10);
	fclose(file);
	return value;
}

static int huge_open(struct store *store, struct yonder_store_super *super)
{
	store->align = host_figure("Hugepagesize:") * SZ_1K;
	if (store->align < DATA_UNIT)
		return log_error(EOPNOTSUPP, "this kernel has no huge pages; use --store heap");
	return 0;
}

static int huge_map(struct store *store)
{
	int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, err;

	store->base = mmap(NULL, store->span, PROT_READ | PROT_WRITE, flags | MAP_HUGETLB, -1, 0);
	if (store->base == MAP_FAILED)
		return -errno;
	/* Labels take few pages, and small ones. */
	if (mmap(store->base, store->data_offset, PROT_READ | PROT_WRITE, flags | MAP_FIXED, -1,
		 0) != MAP_FAILED)
		return 0;
	err = -errno;
	munmap(store->base, store->span);
	return err;
}

static int huge_provide(struct store *store, u64 size, u64 reach, struct phrase *why)
{
	u64 wanted = DIV_ROUND_UP(size, store->align);
	u64 have = host_figure("HugePages_Free:") - host_figure("HugePages_Rsvd:") +
		   DIV_ROUND_UP(store_used_bytes(store), store->align);

	if (wanted > have)
		return store_explain(why, ENOMEM,
				     "cannot lend %s: that takes %llu huge pages, and %llu are to be had (see vm.nr_hugepages)",
				     text_size(size).text, wanted, have);
	return 0;
}

static void huge_wipe(struct store *store, u64 offset, size_t len)
{
	for (u64 end = offset + len; offset < end; offset += len) {
		len = min(end, ALIGN(offset + 1, store->align)) - offset;
		if (len == store->align && !madvise(store->data + offset, len, MADV_DONTNEED))
			continue;
		/* If there is no page to be had, there was none to wipe. */
		if (!store_populate(store->data + offset, len))
			memset(store->data + offset, 0, len);
	}
}

static void trim_page(struct store *store, u64 offset)
{
	u64 page = ALIGN_DOWN(offset, store->align);
	u32 first = page / DATA_UNIT;
	u32 units = min_t(u32, store->align / DATA_UNIT, store->data_map.units - first);

	if (extent_is_free(&store->data_map, first, units))
		madvise(store->data + page, store->align, MADV_DONTNEED);
}

static void huge_trim(struct store *store, u64 offset, size_t len)
{
	trim_page(store, offset);
	trim_page(store, offset + len - 1);
}

const struct store_kind huge_store = {
	.name = "huge",
	.open = huge_open,
	.map = huge_map,
	.provide = huge_provide,
	.wipe = huge_wipe,
	.trim = huge_trim,
};
