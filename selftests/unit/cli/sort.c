// SPDX-License-Identifier: GPL-2.0-only
/* The sorter behind `yonder load`, in memory and through its file. */
#include <kselftest_harness.h>
#include <linux/yonder.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/resource.h>

#include "sort.h"

#define KEYS	3000
#define LINES	20000

static char value[YONDER_VALUE_MAX];

FIXTURE(sorter) {
	struct sorter *sorter;
};

FIXTURE_VARIANT(sorter) {
	size_t memory;
	size_t longest;		/* value */
};

FIXTURE_VARIANT_ADD(sorter, in_memory) { SORT_MEMORY, YONDER_VALUE_MAX };
FIXTURE_VARIANT_ADD(sorter, few_runs) { YONDER_VALUE_MAX + 4096, YONDER_VALUE_MAX };
FIXTURE_VARIANT_ADD(sorter, many_runs) { 4096, 3000 };

FIXTURE_SETUP(sorter)
{
	for (size_t i = 0; i < sizeof(value); i++)
		value[i] = (char)(i * 7 + i / 251);
	self->sorter = sorter_open(variant->memory);
	ASSERT_NE(NULL, self->sorter);
}

FIXTURE_TEARDOWN(sorter)
{
	sorter_close(self->sorter);
}

/* Keys ascend with their numbers. Twelve in a row differ only in how many zeros end them. */
static struct bytes key_of(size_t nr, char *key)
{
	memset(key, 0, 12);
	key[0] = (char)(nr / 12);
	return (struct bytes){ key, 1 + nr % 12 };
}

static struct bytes value_of(size_t line, size_t longest)
{
	if (line % 5000)
		return (struct bytes){ value + line, line % 40 };
	return (struct bytes){ value, longest };
}

static bool equal(struct bytes a, struct bytes b)
{
	return a.len == b.len && !memcmp(a.data, b.data, a.len);
}

TEST_F(sorter, gives_the_last_of_each_key_in_order)
{
	static uint64_t last[KEYS], uses[KEYS];
	struct record record;
	char key[12];

	for (size_t line = 1; line <= LINES; line++) {
		size_t nr = random() % KEYS;

		record = (struct record){ key_of(nr, key), value_of(line, variant->longest), line };
		ASSERT_TRUE(sorter_add(self->sorter, &record));
		last[nr] = line;
		uses[nr]++;
	}
	for (size_t nr = 0; nr < KEYS; nr++) {
		if (!uses[nr])
			continue;
		ASSERT_TRUE(sorter_next(self->sorter, &record));
		ASSERT_TRUE(equal(key_of(nr, key), record.key));
		ASSERT_TRUE(equal(value_of(last[nr], variant->longest), record.value));
		ASSERT_EQ(last[nr], record.line);
		ASSERT_EQ(uses[nr] - 1, record.repeats);
	}
	EXPECT_FALSE(sorter_next(self->sorter, &record));
	EXPECT_EQ(NULL, sorter_error(self->sorter));
}

/* Long keys, most of whose bytes are zero, share heads at every depth. */
TEST_F(sorter, orders_keys_with_long_prefixes_in_common)
{
	char key[YONDER_KEY_MAX], last[YONDER_KEY_MAX];
	size_t last_len = 0, lines = 0;
	struct record record;

	for (size_t line = 1; line <= LINES; line++) {
		size_t len = 1 + random() % (line % 2 ? 40 : sizeof(key));

		memset(key, 0, len);
		for (long changes = random() % 3; changes; changes--)
			key[random() % len] = (char)(1 << random() % 8);
		record = (struct record){ { key, len }, bytes_of(""), line };
		ASSERT_TRUE(sorter_add(self->sorter, &record));
	}
	while (sorter_next(self->sorter, &record)) {
		int order = memcmp(last, record.key.data, MIN(last_len, record.key.len));

		ASSERT_TRUE(order < 0 || (!order && last_len < record.key.len));
		last_len = record.key.len;
		memcpy(last, record.key.data, last_len);
		lines += 1 + record.repeats;
	}
	EXPECT_EQ(LINES, lines);
}

static bool fails_with(const char *words)
{
	struct record record = { bytes_of("key"), bytes_of("value") };
	struct sorter *sorter = sorter_open(4096);
	bool failed;

	for (int i = 0; i < 1000 && sorter_add(sorter, &record); i++)
		;
	failed = !sorter_next(sorter, &record) && strstr(sorter_error(sorter), words);
	sorter_close(sorter);
	return failed;
}

TEST(a_missing_directory_is_named)
{
	setenv("TMPDIR", "/no/such/place", 1);
	EXPECT_TRUE(fails_with("in /no/such/place: No such file or directory; set TMPDIR"));
}

TEST(a_file_that_cannot_grow_is_an_error)
{
	struct rlimit before, limit;
	bool failed;

	signal(SIGXFSZ, SIG_IGN);
	ASSERT_EQ(0, getrlimit(RLIMIT_FSIZE, &before));
	limit = (struct rlimit){ 6000, before.rlim_max };
	ASSERT_EQ(0, setrlimit(RLIMIT_FSIZE, &limit));
	failed = fails_with("File too large");
	ASSERT_EQ(0, setrlimit(RLIMIT_FSIZE, &before));
	EXPECT_TRUE(failed);
}

TEST_HARNESS_MAIN
