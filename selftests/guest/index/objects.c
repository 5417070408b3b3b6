// SPDX-License-Identifier: GPL-2.0-only
/* Creating, naming, listing, protecting and dropping indexes. */

#include "support/fixture.h"

#define NOBODY	65534

FIXTURE_VARIANT_ADD(idx, leased) { .policy = YONDER_LEASES_AUTO };

static int create(const char *name)
{
	return yonder_index_create(name, NULL, YONDER_LEASES_AUTO);
}

TEST_F(idx, names)
{
	static const char *const bad[] = { "", ".a", "-a", "a b", "a/b", "a\n", "caf\303\251" };
	char name[YONDER_NAME_MAX + 2];
	size_t i;

	for (i = 0; i < ARRAY_SIZE(bad); i++) {
		EXPECT_EQ(-EINVAL, create(bad[i])) TH_LOG("name %zu", i);
		EXPECT_ERROR("name");
	}

	snprintf(name, sizeof(name), "%.25s._-AZaz%032d", self->name, 9);
	ASSERT_EQ(YONDER_NAME_MAX + 1, strlen(name));
	EXPECT_EQ(-ENAMETOOLONG, create(name));
	EXPECT_ERROR("limit of 63");

	name[YONDER_NAME_MAX] = '\0';
	EXPECT_EQ(-ENOENT, yonder_open(name, 0));
	EXPECT_ERROR(name);
	EXPECT_EQ(-ENOENT, yonder_object_drop(name, 0));
	EXPECT_EQ(0, create(name));
	EXPECT_EQ(-EEXIST, create(name));
	EXPECT_ERROR(name);
}

TEST_F(idx, many_indexes)
{
	enum { NR = 20 };
	struct yonder_object_info *objects;
	char names[NR][YONDER_NAME_MAX + 1];
	int fds[NR], i, nr, found = 0;

	for (i = 0; i < NR; i++) {
		snprintf(names[i], sizeof(names[i]), "%s.%02d", self->name, i);
		must(yonder_index_create(names[i], NULL, i % 3));
		fds[i] = must(yonder_open(names[i], YONDER_OPEN_WRITE));
		records_put(fds[i], &(struct records){ .nr = i + 1, .version = i });
	}
	for (i = 0; i < NR; i++) {
		records_get(fds[i], &(struct records){ .nr = i + 1, .version = i });
		EXPECT_EQ(i + 1, records_count(fds[i]));
	}

	nr = must(yonder_object_list(0, &objects, NULL));
	for (i = 0; i < nr && found < NR; i++) {
		if (strcmp(objects[i].name, names[found]) != 0)
			continue;
		EXPECT_EQ(found % 3, objects[i].lease_policy);
		EXPECT_EQ(YONDER_HEALTH_OK, objects[i].health);
		found++;
	}
	EXPECT_EQ(NR, found);
	free(objects);
}

TEST_F(idx, dropped_while_open)
{
	struct yonder_iter *iter;
	struct yonder_item item;
	int fd;

	must(yonder_put(self->fd, "k", 1, "old", 3));
	EXPECT_TRUE(holds(self->fd, "k", "old"));
	must(yonder_iter_open(self->fd, NULL, &iter));
	must(yonder_object_drop(self->name, 0));
	EXPECT_EQ(-EIDRM, yonder_get(self->fd, "k", 1, NULL, 0, NULL));
	EXPECT_ERROR("dropped");
	EXPECT_EQ(-EIDRM, yonder_iter_next(iter, &item));
	yonder_iter_close(iter);

	/* The name's next index is another one. */
	must(create(self->name));
	fd = must(yonder_open(self->name, 0));
	EXPECT_EQ(-EIDRM, yonder_put(self->fd, "k", 1, "new", 3));
	EXPECT_TRUE(holds(fd, "k", NULL));
}

TEST_F(idx, spreads_unless_pinned)
{
	struct records set = { .nr = 48, .value_len = 128 << 10 };
	struct yonder_server_info *servers;
	struct yonder_share *shares;
	char name[YONDER_NAME_MAX + 1];
	int nr = must(yonder_server_list(&servers));

	ASSERT_LE(2, nr);
	records_put(self->fd, &set);
	EXPECT_LE(2, must(yonder_object_shares(self->name, &shares)));
	free(shares);

	snprintf(name, sizeof(name), "%s.pinned", self->name);
	must(yonder_index_create(name, servers[nr - 1].addr, YONDER_LEASES_AUTO));
	records_put(must(yonder_open(name, YONDER_OPEN_WRITE)), &set);
	ASSERT_EQ(1, must(yonder_object_shares(name, &shares)));
	EXPECT_STREQ(servers[nr - 1].addr, shares[0].addr);
	EXPECT_LE(set.nr * set.value_len, shares[0].remote_bytes);
	free(shares);
	free(servers);
}

TEST_F(idx, malformed_server_addresses)
{
	static const char *const bad[] = {
		"", "192.0.2", "192.0.2.256", "192.0.2.7:", "192.0.2.7:65536", "[2001:db8::7",
	};
	struct yonder_server_info *servers;
	int nr = must(yonder_server_list(&servers));
	size_t i;

	for (i = 0; i < ARRAY_SIZE(bad); i++) {
		EXPECT_EQ(-EINVAL, yonder_server_remove(bad[i])) TH_LOG("'%s'", bad[i]);
		EXPECT_ERROR(bad[i]);
	}
	EXPECT_EQ(-EEXIST, yonder_server_add(servers[0].addr));
	free(servers);
	EXPECT_EQ(nr, yonder_server_list(&servers));
	free(servers);
}

TEST_F(idx, owner_and_mode)
{
	struct yonder_object_info info;

	EXPECT_EQ(0600, index_stat(self->name).mode);
	must(yonder_object_chmod(self->name, 0640));
	must(yonder_object_chown(self->name, NOBODY, -1));
	info = index_stat(self->name);
	EXPECT_EQ(0640, info.mode);
	EXPECT_EQ(NOBODY, info.uid);
	EXPECT_EQ(getegid(), info.gid);

	must(yonder_object_chown(self->name, -1, NOBODY - 1));
	info = index_stat(self->name);
	EXPECT_EQ(NOBODY, info.uid);
	EXPECT_EQ(NOBODY - 1, info.gid);
	EXPECT_EQ(-EINVAL, yonder_object_chmod(self->name, 01777));
}

TEST_HARNESS_MAIN
