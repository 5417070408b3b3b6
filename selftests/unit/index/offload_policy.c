// SPDX-License-Identifier: GPL-2.0-only
/* The choice between verbs and calls, against a made-up clock. */
#include "index/offload/policy.h"

#include <kselftest_harness.h>

#define AMOUNT	64
#define ROUNDS	20000

FIXTURE(pace) {
	struct yonder_offload_policy pace;
	u64 now;
	u32 dice;
};

FIXTURE_SETUP(pace)
{
	self->now = 1;
}

FIXTURE_TEARDOWN(pace)
{
}

/* From two thirds of @ns to four thirds, and one time in a hundred five times that. */
static u64 jitter(FIXTURE_DATA(pace) * self, u64 ns)
{
	self->dice = self->dice * 1664525 + 1013904223;
	ns = ns * (67 + (self->dice >> 8) % 67) / 100;
	return (self->dice >> 20) % 100 ? ns : 5 * ns;
}

/* Returns the time taken, as a percentage of what the faster way would have taken. */
static u64 run(FIXTURE_DATA(pace) * self, u64 verbs_ns, u64 call_ns)
{
	u64 start = self->now, best = 0;

	for (u32 i = 0; i < ROUNDS; i++) {
		u64 scale = jitter(self, 1000);
		struct yonder_offload_choice choice;

		yonder_offload_choose(&self->pace, &choice, YONDER_WORK_GETS, AMOUNT, self->now);
		self->now += (choice.call ? call_ns : verbs_ns) * scale / 1000;
		best += (call_ns < verbs_ns ? call_ns : verbs_ns) * scale / 1000;
		yonder_offload_measure(&self->pace, &choice, 0, self->now);
	}
	return 100 * (self->now - start) / best;
}

TEST_F(pace, takes_the_faster_way_in_spite_of_noise)
{
	EXPECT_GE(105, run(self, 2000000, 1400000));
	EXPECT_GE(105, run(self, 1400000, 2000000));
	EXPECT_GE(105, run(self, 14000, 20000));
	EXPECT_GE(105, run(self, 20000, 14000));
}

TEST_F(pace, leaves_a_starved_server_alone_and_comes_back)
{
	EXPECT_GE(105, run(self, 2000000, 1000000));
	EXPECT_GE(105, run(self, 2000000, 100000000));
	run(self, 2000000, 1000000);
	EXPECT_GE(105, run(self, 2000000, 1000000));
}

TEST_HARNESS_MAIN
