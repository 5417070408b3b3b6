// SPDX-License-Identifier: GPL-2.0-only

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>
#include <linux/xxhash.h>

#include "lasting.h"

#define DIRECTORY	"/dev/shm/"

static char paths[SERVERS][64];

const char *lasting_choose(u32 server, const struct store_kind *kind)
{
	char *path = paths[server];

	snprintf(path, sizeof(paths[0]), DIRECTORY "yonder-test-%d-%u", getpid(), server);
	/* A test that failed may have had this process id. */
	unlink(path);
	mock_stores[server] = (struct store_config){
		.kind = kind,
		.argument = kind == &shm_store ? path + strlen(DIRECTORY) : path,
		.size = LASTING_SIZE,
	};
	return path;
}

void lasting_remove(void)
{
	for (u32 server = 0; server < SERVERS; server++)
		unlink(paths[server]);
	memset(mock_stores, 0, sizeof(mock_stores));
}

int members_store(struct store *store, u64 epoch)
{
	struct yonder_wire_members list = { LE64(1), LE64(epoch), LE32(YONDER_NEWS_STAMP) };

	return store_set_members(store, &list, sizeof(list));
}

u64 members_epoch(const struct store *store)
{
	size_t len;
	const struct yonder_wire_members *list = store_members(store, &len);

	require(len == (list ? sizeof(*list) : 0));
	return list ? le64_to_cpu(list->epoch) : 0;
}

/* The next page at or above *@at that is not a hole. False at the end. */
static bool next_page(int fd, off_t *at, u8 page[YONDER_STORE_PAGE])
{
	memset(page, 0, YONDER_STORE_PAGE);
	*at = lseek(fd, *at, SEEK_DATA);
	return *at >= 0 && pread(fd, page, YONDER_STORE_PAGE, *at) > 0;
}

void file_copy(const char *from, const char *to)
{
	int in = open(from, O_RDONLY), out = creat(to, 0600);
	u8 page[YONDER_STORE_PAGE];

	require(out >= 0);
	if (in >= 0) {
		for (off_t at = 0; next_page(in, &at, page); at += sizeof(page))
			require(pwrite(out, page, sizeof(page), at) == sizeof(page));
		require(!ftruncate(out, lseek(in, 0, SEEK_END)));
		close(in);
	}
	close(out);
}

u64 file_sum(const char *path)
{
	static const u8 zeros[YONDER_STORE_PAGE];
	int fd = open(path, O_RDONLY);
	u8 page[YONDER_STORE_PAGE];
	u64 sum;

	require(fd >= 0);
	sum = lseek(fd, 0, SEEK_END);
	for (off_t at = 0; next_page(fd, &at, page); at += sizeof(page))
		if (memcmp(page, zeros, sizeof(page)) != 0)
			sum = xxh64(page, sizeof(page), sum + at);
	close(fd);
	return sum;
}

void file_poke(const char *path, u64 offset, const void *bytes, size_t len)
{
	int fd = open(path, O_WRONLY | O_CREAT, 0600);

	require(fd >= 0 && pwrite(fd, bytes, len, offset) == len);
	close(fd);
}
