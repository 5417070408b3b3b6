// SPDX-License-Identifier: GPL-2.0-only
/* What programs have said about their use of a region's pages. */

#include "region/cache.h"

/* Write-back may be what frees memory, and a folio may be locked. */
#define ADVICE_GFP	(GFP_NOFS | __GFP_ACCOUNT)

enum yonder_advice yonder_advice_at(struct maple_tree *tree, pgoff_t index, pgoff_t *first,
				    pgoff_t *last)
{
	MA_STATE(mas, tree, index, index);
	void *entry;

	*first = 0;
	*last = ULONG_MAX;
	if (likely(mtree_empty(tree)))
		return YONDER_ADVICE_NORMAL;

	rcu_read_lock();
	entry = mas_walk(&mas);
	rcu_read_unlock();
	*first = min(mas.index, index);
	*last = max(mas.last, index);
	return xa_to_value(entry);
}

/* Steps *@index on, and gives the advice on the pages passed; none is above @last. */
static enum yonder_advice next_extent(struct maple_tree *tree, pgoff_t *index, pgoff_t last)
{
	pgoff_t from, to;
	enum yonder_advice advice = yonder_advice_at(tree, *index, &from, &to);

	*index = min(to, last) + 1;
	return advice;
}

unsigned int yonder_advice_on(struct yonder_region *region, u64 start, u64 end)
{
	pgoff_t index = start >> PAGE_SHIFT, last = (end - 1) >> PAGE_SHIFT;
	unsigned int kinds = 0;

	while (index <= last)
		kinds |= BIT(next_extent(&region->advice, &index, last));
	return kinds;
}

int yonder_advice_clear_overwrite(struct yonder_region *region, u64 start, u64 end)
{
	pgoff_t index = start >> PAGE_SHIFT, last = (end - 1) >> PAGE_SHIFT, from;
	int err = 0;

	while (index <= last && !err) {
		from = index;
		if (next_extent(&region->advice, &index, last) == YONDER_ADVICE_OVERWRITE)
			err = mtree_store_range(&region->advice, from, index - 1, NULL, ADVICE_GFP);
	}
	return err;
}

void yonder_cache_drop_read_once(struct yonder_region *region, struct maple_tree *tree,
				 pgoff_t first, pgoff_t last)
{
	struct address_space *mapping = region->inode->i_mapping;
	unsigned long before, after;
	pgoff_t index = first;

	while (index <= last) {
		first = index;
		if (next_extent(tree, &index, last) != YONDER_ADVICE_READ_ONCE)
			continue;
		/* A dirty folio stays. The count is near enough if others use the cache too. */
		before = READ_ONCE(mapping->nrpages);
		invalidate_inode_pages2_range(mapping, first, index - 1);
		after = min(READ_ONCE(mapping->nrpages), before);
		yonder_region_count(region, YONDER_REGION_STAT_PAGES_DROPPED, before - after);
	}
}

int yonder_cache_refresh(struct yonder_region *region, struct maple_tree *tree, u64 start, u64 end)
{
	pgoff_t index = start >> PAGE_SHIFT, last = (end - 1) >> PAGE_SHIFT, from;
	int err = 0;

	while (index <= last && !err) {
		from = index;
		if (next_extent(tree, &index, last) == YONDER_ADVICE_IMMUTABLE)
			yonder_region_count(region, YONDER_REGION_STAT_PAGES_KEPT, index - from);
		else
			err = yonder_cache_evict(region, (u64)from << PAGE_SHIFT,
						 (u64)index << PAGE_SHIFT);
	}
	return err;
}

int yonder_advice_set(struct yonder_region *region, struct maple_tree *tree, u64 start, u64 end,
		      enum yonder_advice advice)
{
	bool binds = advice == YONDER_ADVICE_IMMUTABLE || advice == YONDER_ADVICE_OVERWRITE;
	pgoff_t first = start >> PAGE_SHIFT, stop = DIV_ROUND_UP_ULL(end, PAGE_SIZE);
	int err;

	if (advice == YONDER_ADVICE_WILL_NEED) {
		yonder_cache_fetch(region, first, stop - 1);
		return 0;
	}
	if (binds) {
		first = DIV_ROUND_UP_ULL(start, PAGE_SIZE);
		if (end < yonder_region_size(region))
			stop = end >> PAGE_SHIFT;
	}
	if (first >= stop)
		return 0;

	err = mtree_store_range(tree, first, stop - 1, advice ? xa_mk_value(advice) : NULL,
				ADVICE_GFP);
	if (err || !binds || tree != &region->advice)
		return err;
	/* A store through a mapping is noticed only if the page is clean, or not mapped. */
	if (yonder_dax_in_use(&region->dax))
		unmap_mapping_pages(region->inode->i_mapping, first, stop - first, false);
	return yonder_cache_write_back(region, start, end);
}
