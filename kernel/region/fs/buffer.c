// SPDX-License-Identifier: GPL-2.0-only

#include <linux/mm.h>
#include <linux/scatterlist.h>
#include <linux/sched/mm.h>
#include <linux/skbuff.h>

#include "cluster/peer.h"
#include "region/fs/buffer.h"

#define PIN_STEP	4096
/* What one kvmalloc() can list, less the two at ragged ends. */
#define PAGES_MAX	(INT_MAX / sizeof(struct page *) - 2)

struct yonder_pinned_buffer {
	struct kref ref;
	struct mm_struct *mm;		/* in which the address means something */
	struct mmpin account;
	u64 addr;
	u64 len;
	unsigned long nr_pinned;
	struct page **pages;
};

static void buffer_free(struct kref *ref)
{
	struct yonder_pinned_buffer *buffer = container_of(ref, struct yonder_pinned_buffer, ref);

	unpin_user_pages_dirty_lock(buffer->pages, buffer->nr_pinned, true);
	mm_unaccount_pinned_pages(&buffer->account);
	mmdrop(buffer->mm);
	kvfree(buffer->pages);
	kfree(buffer);
}

void yonder_buffer_put(struct yonder_pinned_buffer *buffer)
{
	kref_put(&buffer->ref, buffer_free);
}

/* A filesystem cannot write back a page that a device may change at any time. */
static bool may_stay_pinned(struct page *page)
{
	struct folio *folio = page_folio(page);

	return folio_test_anon(folio) || folio_test_swapbacked(folio) ||
	       folio_test_hugetlb(folio) || folio_is_zone_device(folio);
}

static int pin(struct yonder_pinned_buffer *buffer, char *why)
{
	unsigned long nr = DIV_ROUND_UP_ULL(offset_in_page(buffer->addr) + buffer->len, PAGE_SIZE);
	unsigned long start = buffer->addr & PAGE_MASK;
	int got, i;

	if (mm_account_pinned_pages(&buffer->account, buffer->len))
		return yonder_why(why, -ENOMEM,
				  "pinning %llu more bytes would pass RLIMIT_MEMLOCK; see 'ulimit -l'",
				  buffer->len);
	buffer->pages = kvmalloc_array(nr, sizeof(*buffer->pages), GFP_KERNEL_ACCOUNT);
	if (!buffer->pages)
		return -ENOMEM;

	while (buffer->nr_pinned < nr) {
		struct page **pages = buffer->pages + buffer->nr_pinned;

		got = pin_user_pages_fast(start + buffer->nr_pinned * PAGE_SIZE,
					  min_t(unsigned long, nr - buffer->nr_pinned, PIN_STEP),
					  FOLL_WRITE | FOLL_LONGTERM, pages);
		if (got == -ENOMEM || got == -EINTR)
			return got;
		buffer->nr_pinned += max(got, 0);
		for (i = 0; i < got && may_stay_pinned(pages[i]); i++)
			;
		if (got <= 0 || i < got)
			return yonder_why(why, -EFAULT,
					  "a buffer must be writable, and anonymous, tmpfs or hugetlbfs memory");
		cond_resched();
	}
	return 0;
}

static int insert(struct yonder_buffers *buffers, struct yonder_pinned_buffer *buffer, char *why)
{
	u64 last = buffer->addr + buffer->len - 1;
	int err;

	if (atomic_inc_return(&buffers->nr) > YONDER_BUFFERS_MAX)
		err = yonder_why(why, -E2BIG, "a descriptor has at most %d buffers",
				 YONDER_BUFFERS_MAX);
	else
		err = mtree_insert_range(&buffers->tree, buffer->addr, last, buffer,
					 GFP_KERNEL_ACCOUNT);
	if (err)
		atomic_dec(&buffers->nr);
	if (err == -EEXIST)
		return yonder_why(why, err, "the buffer overlaps one that is registered");
	return err;
}

int yonder_buffer_add(struct yonder_buffers *buffers, u64 addr, u64 len, char *why)
{
	struct yonder_pinned_buffer *buffer;
	int err;

	if (!len)
		return yonder_why(why, -EINVAL, "the buffer is empty");
	if (addr > ULONG_MAX - len || len > ULONG_MAX || !access_ok(u64_to_user_ptr(addr), len))
		return -EFAULT;
	if (len >> PAGE_SHIFT > min_t(unsigned long, totalram_pages(), PAGES_MAX))
		return yonder_why(why, -ENOMEM, "%llu bytes are more than this host can pin", len);

	buffer = kzalloc(sizeof(*buffer), GFP_KERNEL_ACCOUNT);
	if (!buffer)
		return -ENOMEM;
	kref_init(&buffer->ref);
	mmgrab(current->mm);
	buffer->mm = current->mm;
	buffer->addr = addr;
	buffer->len = len;
	err = pin(buffer, why);
	if (!err)
		err = insert(buffers, buffer, why);
	if (err)
		yonder_buffer_put(buffer);
	return err;
}

int yonder_buffer_remove(struct yonder_buffers *buffers, u64 addr, char *why)
{
	MA_STATE(mas, &buffers->tree, addr, addr);
	struct yonder_pinned_buffer *buffer;

	mas_lock(&mas);
	buffer = mas_walk(&mas);
	if (buffer && buffer->addr == addr && buffer->mm == current->mm)
		buffer = mas_erase(&mas);
	else
		buffer = NULL;
	mas_unlock(&mas);
	if (!buffer)
		return yonder_why(why, -ENOENT, "no buffer is registered at that address");
	atomic_dec(&buffers->nr);
	yonder_buffer_put(buffer);
	return 0;
}

struct yonder_pinned_buffer *yonder_buffer_get(struct yonder_buffers *buffers, u64 addr, u32 len)
{
	struct yonder_pinned_buffer *buffer;

	mtree_lock(&buffers->tree);
	buffer = mtree_load(&buffers->tree, addr);
	if (buffer && buffer->mm == current->mm && addr - buffer->addr < buffer->len &&
	    len <= buffer->len - (addr - buffer->addr))
		kref_get(&buffer->ref);
	else
		buffer = NULL;
	mtree_unlock(&buffers->tree);
	return buffer;
}

u32 yonder_buffer_describe(const struct yonder_pinned_buffer *buffer, u64 addr, u32 len,
			   struct scatterlist *sg)
{
	struct page **page = buffer->pages + ((addr >> PAGE_SHIFT) - (buffer->addr >> PAGE_SHIFT));
	u32 offset = offset_in_page(addr), nents = 0;

	sg_init_table(sg, DIV_ROUND_UP(offset + len, PAGE_SIZE));
	for (; len; page++, offset = 0) {
		u32 part = min_t(u32, len, PAGE_SIZE - offset);

		if (nents && *page == page[-1] + 1 && page_folio(*page) == page_folio(page[-1]))
			sg[nents - 1].length += part;
		else
			sg_set_page(&sg[nents++], *page, part, offset);
		len -= part;
	}
	sg_mark_end(&sg[nents - 1]);
	return nents;
}

void yonder_buffers_init(struct yonder_buffers *buffers)
{
	mt_init(&buffers->tree);
	atomic_set(&buffers->nr, 0);
}

void yonder_buffers_destroy(struct yonder_buffers *buffers)
{
	struct yonder_pinned_buffer *buffer;
	unsigned long addr = 0;

	mt_for_each(&buffers->tree, buffer, addr, ULONG_MAX)
		yonder_buffer_put(buffer);
	mtree_destroy(&buffers->tree);
}
