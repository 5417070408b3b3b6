// SPDX-License-Identifier: GPL-2.0-only
/*
 * An external merge sort: memory is filled, sorted and written to a file as a run, and
 * the runs are merged through a heap.
 *
 * With short unsorted records, the sorters of SQLite and of mtbl would be most of what a load
 * costs. This one is a radix sort on eight bytes of the key that lie beside the pointer, and
 * allocates nothing for a record. mtbl also aborts if it cannot write its file.
 */
#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/yonder.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "sort.h"

#define DIGITS		256
#define INSERTION_MAX	32

/* A record, in memory and in the file. Its key and its value follow. */
struct stored {
	uint64_t line;
	uint32_t value_len;
	uint16_t key_len;
} __attribute__((packed));

struct entry {
	uint64_t head;		/* the key's bytes from the depth that it is being sorted at */
	const struct stored *stored;
};

/* Sorted records in the file, of which the first has been read up to its value. */
struct run {
	off_t at, end;
	char *buffer;
	size_t taken, filled;
	struct stored first;
	char key[YONDER_KEY_MAX];
};

/* Records fill @memory from its start, and their entries from its end. */
struct sorter {
	char *memory;
	size_t size, used;
	struct entry *entries;
	size_t nr;
	bool reading;

	const char *directory;
	FILE *file;
	struct run *runs;
	size_t nr_runs, buffer_size;
	struct run **heap;	/* those that have not ended, least first */
	size_t nr_heap;

	char error[PATH_MAX + 128];
	char key[YONDER_KEY_MAX];
	char value[YONDER_VALUE_MAX];
};

static bool fail(struct sorter *sorter)
{
	if (errno == ENOMEM)
		snprintf(sorter->error, sizeof(sorter->error), "cannot sort: %m");
	else
		snprintf(sorter->error, sizeof(sorter->error),
			 "cannot sort in %s: %m; set TMPDIR to a directory with room for the input",
			 sorter->directory);
	return false;
}

static struct bytes key_of(const struct stored *stored)
{
	return (struct bytes){ (const char *)(stored + 1), stored->key_len };
}

static size_t size_of(const struct stored *stored)
{
	return sizeof(*stored) + stored->key_len + stored->value_len;
}

static int compare_keys(struct bytes a, struct bytes b)
{
	int order = memcmp(a.data, b.data, MIN(a.len, b.len));

	if (order)
		return order;
	return (int)a.len - (int)b.len;
}

static int compare_entries(const void *left, const void *right)
{
	const struct entry *a = left, *b = right;
	int order;

	if (a->head != b->head)
		return a->head < b->head ? -1 : 1;
	order = compare_keys(key_of(a->stored), key_of(b->stored));
	if (order)
		return order;
	return (a->stored > b->stored) - (a->stored < b->stored);
}

/* Eight bytes of @key from @depth on, padded with zeros. */
static uint64_t head_at(struct bytes key, size_t depth)
{
	uint64_t head = 0;

	if (key.len >= depth + sizeof(head))
		memcpy(&head, key.data + depth, sizeof(head));
	else if (key.len > depth)
		memcpy(&head, key.data + depth, key.len - depth);
	return be64toh(head);
}

/* Returns whether any key reaches beyond @depth. */
static bool set_heads(struct entry *entries, size_t nr, size_t depth)
{
	bool any = false;

	for (struct entry *entry = entries; entry < entries + nr; entry++) {
		entry->head = head_at(key_of(entry->stored), depth);
		any |= entry->stored->key_len > depth;
	}
	return any;
}

static uint64_t differing_bits(const struct entry *entries, size_t nr)
{
	uint64_t bits = 0;

	for (size_t i = 1; i < nr; i++)
		bits |= entries[i].head ^ entries->head;
	return bits;
}

static void insertion_sort(struct entry *entries, size_t nr)
{
	for (size_t i = 1; i < nr; i++) {
		struct entry entry = entries[i], *at = &entries[i];

		for (; at > entries && at[-1].head >= entry.head; at--) {
			if (at[-1].head == entry.head && compare_entries(at - 1, &entry) < 0)
				break;
			*at = at[-1];
		}
		*at = entry;
	}
}

/* Group @entries, in place, by the digit at @shift of their heads. Each group ends at its @ends. */
static void distribute(struct entry *entries, size_t nr, int shift, uint32_t ends[DIGITS])
{
	uint32_t next[DIGITS], total = 0;

	memset(ends, 0, sizeof(next));
	for (size_t i = 0; i < nr; i++)
		ends[(entries[i].head >> shift) % DIGITS]++;
	for (size_t digit = 0; digit < DIGITS; digit++) {
		next[digit] = total;
		total += ends[digit];
		ends[digit] = total;
	}
	for (size_t digit = 0; digit < DIGITS; digit++) {
		while (next[digit] < ends[digit]) {
			struct entry *here = &entries[next[digit]], entry = *here;
			struct entry *home = &entries[next[(entry.head >> shift) % DIGITS]++];

			*here = *home;
			*home = entry;
		}
	}
}

/* Sort entries whose keys, padded with zeros, agree before @depth. */
static void sort_entries(struct entry *entries, size_t nr, size_t depth)
{
	uint32_t ends[DIGITS], start = 0;
	uint64_t bits;

	if (nr <= INSERTION_MAX) {
		insertion_sort(entries, nr);
		return;
	}
	while (!(bits = differing_bits(entries, nr))) {
		depth += sizeof(entries->head);
		if (!set_heads(entries, nr, depth)) {
			qsort(entries, nr, sizeof(*entries), compare_entries);
			return;
		}
	}
	distribute(entries, nr, MAX(56 - __builtin_clzll(bits), 0), ends);
	for (size_t digit = 0; start < nr; start = ends[digit++])
		if (ends[digit] - start > 1)
			sort_entries(entries + start, ends[digit] - start, depth);
}

/* The entries were added downwards. Turned round, those of sorted input need not move again. */
static void sort_memory(struct sorter *sorter)
{
	struct entry *entries = sorter->entries;

	for (size_t i = 0; i < sorter->nr / 2; i++) {
		struct entry entry = entries[i];

		entries[i] = entries[sorter->nr - 1 - i];
		entries[sorter->nr - 1 - i] = entry;
	}
	sort_entries(entries, sorter->nr, 0);
}

static void empty_memory(struct sorter *sorter)
{
	sorter->used = 0;
	sorter->nr = 0;
	sorter->entries = (struct entry *)(sorter->memory + sorter->size);
}

static bool open_file(struct sorter *sorter)
{
	char path[PATH_MAX];
	int fd;

	snprintf(path, sizeof(path), "%s/yonder-XXXXXX", sorter->directory);
	fd = mkostemp(path, O_CLOEXEC);
	if (fd < 0)
		return false;
	unlink(path);
	sorter->file = fdopen(fd, "w");
	if (!sorter->file)
		close(fd);
	return sorter->file;
}

/* Move what is in memory to the file, as one more run. */
static bool spill(struct sorter *sorter)
{
	struct run *runs = reallocarray(sorter->runs, sorter->nr_runs + 1, sizeof(*runs));
	off_t start;

	if (!runs)
		return fail(sorter);
	sorter->runs = runs;
	if (!sorter->file && !open_file(sorter))
		return fail(sorter);

	sort_memory(sorter);
	for (const struct entry *entry = sorter->entries; sorter->nr--; entry++)
		if (fwrite_unlocked(entry->stored, size_of(entry->stored), 1, sorter->file) != 1)
			return fail(sorter);
	if (fflush(sorter->file))
		return fail(sorter);

	start = sorter->nr_runs ? runs[sorter->nr_runs - 1].end : 0;
	runs[sorter->nr_runs++] = (struct run){ start, start + (off_t)sorter->used };
	empty_memory(sorter);
	return true;
}

bool sorter_add(struct sorter *sorter, const struct record *record)
{
	struct stored header = { record->line, record->value.len, record->key.len };
	size_t size = size_of(&header);
	char *at;

	if (*sorter->error)
		return false;
	if (sorter->used + size + (sorter->nr + 1) * sizeof(struct entry) > sorter->size &&
	    !spill(sorter))
		return false;

	at = sorter->memory + sorter->used;
	memcpy(mempcpy(mempcpy(at, &header, sizeof(header)), record->key.data, record->key.len),
	       record->value.data, record->value.len);
	*--sorter->entries = (struct entry){ head_at(record->key, 0), (const struct stored *)at };
	sorter->used += size;
	sorter->nr++;
	return true;
}

static bool next_in_memory(struct sorter *sorter, struct record *record)
{
	const struct entry *first = sorter->entries, *last = first;
	struct bytes key;

	if (!sorter->nr)
		return false;
	key = key_of(first->stored);
	while (--sorter->nr && last[1].head == first->head &&
	       !compare_keys(key_of(last[1].stored), key))
		last++;
	sorter->entries += last - first + 1;

	key = key_of(last->stored);
	*record = (struct record){
		.key = key,
		.value = { key.data + key.len, last->stored->value_len },
		.line = last->stored->line,
		.repeats = last - first,
	};
	return true;
}

static bool run_read(struct sorter *sorter, struct run *run, void *to, size_t len)
{
	while (len) {
		size_t some;

		if (run->taken == run->filled) {
			ssize_t got = pread(fileno(sorter->file), run->buffer,
					    MIN((off_t)sorter->buffer_size, run->end - run->at),
					    run->at);

			if (got <= 0) {
				errno = got ? errno : EIO;
				return fail(sorter);
			}
			run->at += got;
			run->filled = got;
			run->taken = 0;
		}
		some = MIN(len, run->filled - run->taken);
		to = mempcpy(to, run->buffer + run->taken, some);
		run->taken += some;
		len -= some;
	}
	return true;
}

static bool run_advance(struct sorter *sorter, struct run *run)
{
	return run_read(sorter, run, &run->first, sizeof(run->first)) &&
	       run_read(sorter, run, run->key, run->first.key_len);
}

static struct bytes run_key(const struct run *run)
{
	return (struct bytes){ run->key, run->first.key_len };
}

static bool run_before(const struct run *a, const struct run *b)
{
	int order = compare_keys(run_key(a), run_key(b));

	return order ? order < 0 : a < b;
}

static void sift_down(struct sorter *sorter, size_t at)
{
	struct run **heap = sorter->heap, *run = heap[at];

	for (size_t child; (child = 2 * at + 1) < sorter->nr_heap; at = child) {
		child += child + 1 < sorter->nr_heap && run_before(heap[child + 1], heap[child]);
		if (run_before(run, heap[child]))
			break;
		heap[at] = heap[child];
	}
	heap[at] = run;
}

/* The runs share out the memory in which they were sorted. */
static bool start_merging(struct sorter *sorter)
{
	sorter->buffer_size = sorter->size / sorter->nr_runs;
	sorter->heap = calloc(sorter->nr_runs, sizeof(struct run *));
	if (!sorter->heap)
		return fail(sorter);

	for (size_t i = 0; i < sorter->nr_runs; i++) {
		sorter->runs[i].buffer = sorter->memory + i * sorter->buffer_size;
		sorter->heap[sorter->nr_heap++] = &sorter->runs[i];
		if (!run_advance(sorter, &sorter->runs[i]))
			return false;
	}
	for (size_t i = sorter->nr_heap / 2; i--;)
		sift_down(sorter, i);
	return true;
}

static bool take_least(struct sorter *sorter, struct record *record)
{
	struct run *run = sorter->heap[0];

	record->key.data = memcpy(sorter->key, run->key, run->first.key_len);
	record->key.len = run->first.key_len;
	record->value = (struct bytes){ sorter->value, run->first.value_len };
	record->line = run->first.line;
	if (!run_read(sorter, run, sorter->value, record->value.len))
		return false;

	if (run->at == run->end && run->taken == run->filled)
		sorter->heap[0] = sorter->heap[--sorter->nr_heap];
	else if (!run_advance(sorter, run))
		return false;
	sift_down(sorter, 0);
	return true;
}

static bool next_merged(struct sorter *sorter, struct record *record)
{
	if (!sorter->nr_heap)
		return false;
	for (record->repeats = 0; take_least(sorter, record); record->repeats++)
		if (!sorter->nr_heap || compare_keys(run_key(sorter->heap[0]), record->key))
			return true;
	return false;
}

bool sorter_next(struct sorter *sorter, struct record *record)
{
	if (*sorter->error)
		return false;
	if (!sorter->reading) {
		sorter->reading = true;
		if (!sorter->file)
			sort_memory(sorter);
		else if (!spill(sorter) || !start_merging(sorter))
			return false;
	}
	return sorter->file ? next_merged(sorter, record) : next_in_memory(sorter, record);
}

const char *sorter_error(const struct sorter *sorter)
{
	return *sorter->error ? sorter->error : NULL;
}

struct sorter *sorter_open(size_t memory)
{
	struct sorter *sorter = calloc(1, sizeof(*sorter));
	const char *directory = getenv("TMPDIR");

	if (!sorter)
		return NULL;
	sorter->directory = directory && *directory ? directory : "/var/tmp";
	sorter->size = memory - memory % sizeof(struct entry);
	sorter->memory = malloc(sorter->size);
	if (!sorter->memory) {
		free(sorter);
		return NULL;
	}
	empty_memory(sorter);
	return sorter;
}

void sorter_close(struct sorter *sorter)
{
	if (sorter->file)
		fclose(sorter->file);
	free(sorter->heap);
	free(sorter->runs);
	free(sorter->memory);
	free(sorter);
}
