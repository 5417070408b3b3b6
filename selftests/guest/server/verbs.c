// SPDX-License-Identifier: GPL-2.0-only
/* What only a real yonderd on a real device can show: keys, revocation and the lock table. */

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <linux/string.h>

#include "support/server/link.h"

#include <kselftest_harness.h>

#define PORT		"9700"
#define KEY_FILE	"/tmp/verbs.key"
#define ID		7

static const u8 key[YONDER_WIRE_KEY_SIZE] = { 0xab };

static pid_t start_server(const char *device_memory, const char *fence_ms)
{
	FILE *file = fopen(KEY_FILE, "w");
	char addr[YONDER_ADDR_SIZE];
	pid_t pid;

	require(file && !fchmod(fileno(file), 0600));
	fprintf(file, "aB%062d\n", 0);
	fclose(file);
	snprintf(addr, sizeof(addr), "%s:%s", getenv("GUEST_ADDR"), PORT);

	pid = fork();
	if (pid)
		return pid;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (device_memory) {
		setenv("LD_PRELOAD", "build/selftests/support/server/fake_dm.so", 1);
		setenv("FAKE_DM_SIZE", "1000", 1);
		setenv("FAKE_DM_FREE", device_memory, 1);
	}
	execlp("yonderd", "yonderd", "--listen", addr, "--size", "4M", "--key-file", KEY_FILE,
	       "--fence-ms", fence_ms, "--threads", "0", "--store", "heap", NULL);
	die("cannot run yonderd: %m");
}

static void stop_server(pid_t pid)
{
	kill(pid, SIGTERM);
	must_join(pid);
}

static struct yonder_wire_key make_segment(struct link *link)
{
	struct yonder_wire_segment wanted = { .object = cpu_to_le64(ID) };

	make_object(&link->client, ID, "index", YONDER_KIND_INDEX, 0);
	return add_segment(&link->client, &link->client, wanted, COMMITTED).key;
}

static int write_bytes(struct queue *queue, struct yonder_wire_key segment, u8 byte)
{
	memset(queue->buffers.data, byte, NODE_SIZE);
	return queue_run(queue, IBV_WR_RDMA_WRITE, segment.rkey, le64_to_cpu(segment.addr),
			 NODE_SIZE);
}

static bool reads_as(struct link *link, struct yonder_wire_key segment, u8 byte)
{
	memset(link->lane.buffers.data, ~byte, NODE_SIZE);
	require(!queue_run(&link->lane, IBV_WR_RDMA_READ, segment.rkey, le64_to_cpu(segment.addr),
			   NODE_SIZE));
	return !memchr_inv(link->lane.buffers.data, byte, NODE_SIZE);
}

TEST(only_a_proven_lane_reaches_memory)
{
	pid_t server = start_server(NULL, "60000");
	struct link *member = link_open(PORT, 1, key), *stranger = link_dial(PORT);
	struct yonder_wire_connect hello = control_hello();
	struct yonder_wire_key segment = make_segment(member);
	static struct queue queue;

	EXPECT_EQ(-EACCES, client_greet(&stranger->client, 2, NULL));
	EXPECT_NE(IBV_WC_SUCCESS, write_bytes(&stranger->control, segment, 'x'));
	EXPECT_TRUE(reads_as(member, segment, 0));

	hello.version_min = hello.version_max;
	EXPECT_EQ(YONDER_WIRE_REFUSED_VERSION, queue_connect(&queue, PORT, &hello));
	EXPECT_EQ(YONDER_WIRE_VERSION, le16_to_cpu(queue.answer.version_max));
	hello = lane_hello(member, 0);
	EXPECT_EQ(YONDER_WIRE_REFUSED_TOKEN, queue_connect(&queue, PORT, &hello));
	hello = lane_hello(member, 1);
	EXPECT_EQ(YONDER_WIRE_ACCEPTED, queue_connect(&queue, PORT, &hello));
	stop_server(server);
}

TEST(memory_is_revoked_and_zeroed_between_owners)
{
	pid_t server = start_server(NULL, "60000");
	struct link *old = link_open(PORT, 1, key), *new = link_open(PORT, 2, key);
	struct yonder_wire_key old_key = make_segment(old), new_key;

	ASSERT_EQ(IBV_WC_SUCCESS, write_bytes(&old->lane, old_key, 'x'));
	ASSERT_TRUE(reads_as(new, old_key, 'x'));
	ASSERT_EQ(0, call(&new->client, DROP, id, cpu_to_le64(ID)));
	new_key = make_segment(new);
	EXPECT_NE(IBV_WC_SUCCESS, write_bytes(&old->lane, old_key, 'y'));
	EXPECT_TRUE(reads_as(new, new_key, 0));
	stop_server(server);
}

static u32 count_echoes(struct client *client, u32 beats)
{
	client->echoes = 0;
	for (u32 i = 0; i < beats; i++) {
		client_send(client, (struct yonder_wire_header){ .type = YONDER_WIRE_BEAT }, NULL,
			    0);
		client->pump(client);
	}
	return client->echoes;
}

TEST(heartbeats_go_on_while_a_drop_hangs)
{
	struct yonder_wire_segment wanted = {
		.object = cpu_to_le64(ID), .size = cpu_to_le32(4 * SZ_1M),
	};
	struct link *dropper, *other;
	struct yonder_wire_key made;
	pid_t server;

	setenv("LD_PRELOAD", "build/selftests/support/server/mishap.so", 1);
	setenv("MISHAPS", "/tmp", 1);
	server = start_server(NULL, "60000");
	dropper = link_open(PORT, 1, key);
	other = link_open(PORT, 2, key);
	make_object(&dropper->client, ID, "index", YONDER_KIND_INDEX, 0);
	made = add_segment(&dropper->client, &dropper->client, wanted, CREATED).key;
	ASSERT_EQ(IBV_WC_SUCCESS, write_bytes(&dropper->lane, made, 'x'));

	close(must(creat("/tmp/slow", 0600)));
	ASSERT_EQ(0, call(&dropper->client, DROP, id, cpu_to_le64(ID)));
	EXPECT_EQ(100, count_echoes(&other->client, 100));
	EXPECT_EQ(0, unlink("/tmp/hanging"));
	must(unlink("/tmp/slow"));

	/* It takes the whole store again. */
	make_object(&other->client, ID, "index", YONDER_KIND_INDEX, 0);
	made = add_segment(&other->client, &other->client, wanted, CREATED).key;
	EXPECT_TRUE(reads_as(other, made, 0));
	stop_server(server);
}

FIXTURE(locks) {};

FIXTURE_VARIANT(locks) {
	const char *device_memory;
	u32 groups;
	u32 flags;
};

FIXTURE_VARIANT_ADD(locks, host) { NULL, 4096 };
FIXTURE_VARIANT_ADD(locks, device) { "1000", 15, YONDER_WIRE_DEVICE_LOCKS };
FIXTURE_VARIANT_ADD(locks, device_nearly_full) { "100", 1, YONDER_WIRE_DEVICE_LOCKS };
FIXTURE_VARIANT_ADD(locks, device_full) { "0", 4096 };

FIXTURE_SETUP(locks)
{
}

FIXTURE_TEARDOWN(locks)
{
}

TEST_F(locks, a_fence_finishes_the_write_and_frees_them)
{
	pid_t server = start_server(variant->device_memory, "60000");
	struct link *dead = link_open(PORT, 1, key), *live = link_open(PORT, 2, key);
	const struct yonder_wire_welcome *welcome = &dead->client.welcome;
	u32 last = variant->groups * YONDER_LOCK_GROUP_WORDS - 1;
	u64 dead_id = le64_to_cpu(welcome->connection), live_id = dead_id + 1;
	struct yonder_wire_key segment = make_segment(live);
	__le32 locks = welcome->lock_rkey;

	ASSERT_EQ(variant->groups, le32_to_cpu(welcome->lock_groups));
	ASSERT_EQ(variant->flags, le32_to_cpu(welcome->flags));
	ASSERT_EQ(0, queue_cas(&dead->lane, locks, 0, 0, dead_id));
	ASSERT_EQ(0, queue_cas(&dead->lane, locks, last, 0, dead_id));
	ASSERT_EQ(0, queue_cas(&live->lane, locks, 1, 0, live_id));
	ASSERT_EQ(dead_id, queue_cas(&live->lane, locks, last, 0, live_id));
	write_redo(dead->lane.buffers.data, ID, 0, 0, NODE_SIZE, 'r');
	ASSERT_EQ(IBV_WC_SUCCESS, queue_run(&dead->lane, IBV_WR_RDMA_WRITE, welcome->redo_rkey,
					    le64_to_cpu(welcome->redo_addr), YONDER_REDO_SLOT));

	ASSERT_EQ(0, call(&live->client, FENCE, id, cpu_to_le64(1)));
	EXPECT_NE(IBV_WC_SUCCESS, write_bytes(&dead->lane, segment, 'x'));
	EXPECT_TRUE(reads_as(live, segment, 'r'));
	EXPECT_EQ(0, queue_cas(&live->lane, locks, 0, 0, 0));
	EXPECT_EQ(0, queue_cas(&live->lane, locks, last, 0, 0));
	EXPECT_EQ(live_id, queue_cas(&live->lane, locks, 1, 0, 0));
	EXPECT_EQ(2, le64_to_cpu(client_status(&live->client).locks_freed));
	stop_server(server);
}

TEST_HARNESS_MAIN
