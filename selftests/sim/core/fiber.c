// SPDX-License-Identifier: GPL-2.0-only
#include <linux/minmax.h>

#include "context.h"
#include "sim.h"

#define FIBERS_MAX	1024
/* Events in a row with no call of sim_progress(). */
#define STALL_EVENTS	2000000
/* After so many of those, steps take twice as long: spinning out a time-out shows nothing new. */
#define SLOWING_EVENTS	1024

struct slot {
	struct fiber fiber;
	struct context context;
	bool idle;			/* its context waits in slot_main() for more to do */
	struct event resume;
	struct list_head waiting;
	void (*main)(void *arg);	/* NULL while it is spare */
	void *arg;
	struct slot *next_spare;
};

static struct fiber in_event = { .atomic = 1 };

u64 now;
struct fiber *running = &in_event;

static LIST_HEAD(events);
static struct slot slots[FIBERS_MAX];
static struct slot *spare;
static u32 nr_slots;
static struct context scheduler;
static struct slot adopted;
static u32 stalled;

void event_cancel(struct event *event)
{
	if (event_pending(event))
		list_del_init(&event->node);
}

/* Few events are pending at once, and most that are set are due soon. */
void event_set(struct event *event, u64 at)
{
	struct event *later;

	event_cancel(event);
	event->at = at;
	if (at == NEVER)
		return;
	list_for_each_entry(later, &events, node)
		if (later->at > at)
			break;
	list_add_tail(&event->node, shim_list_at(later, node));
}

bool event_run_next(void)
{
	struct event *event = list_first_entry_or_null(&events, struct event, node);
	struct machine *machine;

	if (!event)
		return false;
	list_del_init(&event->node);
	now = max(now + !liberties.instant, event->at);
	machine = event->machine;
	if (machine && machine->dead)
		return true;
	if (machine && machine->frozen_until > now) {
		event_set(event, machine->frozen_until + short_delay());
		return true;
	}
	machine_enter(machine);
	event->run(event);
	return true;
}

static void take_events(struct machine *machine, struct list_head *taken)
{
	struct event *event, *next;

	list_for_each_entry_safe(event, next, &events, node)
		if (event->machine == machine)
			list_move_tail(&event->node, taken);
}

u32 events_postpone(struct machine *machine, u64 ns)
{
	struct event *event, *next;
	LIST_HEAD(taken);
	u32 count = 0;

	take_events(machine, &taken);
	list_for_each_entry_safe(event, next, &taken, node) {
		event_set(event, event->at + ns);
		count++;
	}
	return count;
}

static struct slot *running_slot(void)
{
	return container_of(running, struct slot, fiber);
}

static void slot_free(struct slot *slot)
{
	slot->main = NULL;
	slot->next_spare = spare;
	spare = slot;
}

static void slot_main(void)
{
	struct slot *slot = running_slot();

	for (;;) {
		slot->idle = false;
		slot->main(slot->arg);
		if (running->atomic || running->rcu_depth || running->task.nr_held)
			fail("a thread has ended with a lock held");
		slot->idle = true;
		slot_free(slot);
		context_switch(&slot->context, &scheduler);
	}
}

static void resume(struct event *event)
{
	struct slot *slot = container_of(event, struct slot, resume);

	running = &slot->fiber;
	context_switch(&scheduler, &slot->context);
	running = &in_event;
}

static void begin(struct event *event)
{
	struct slot *slot = container_of(event, struct slot, resume);

	event->run = resume;
	running = &slot->fiber;
	if (slot->idle)
		context_switch(&scheduler, &slot->context);
	else
		context_start(&scheduler, &slot->context, slot_main);
	running = &in_event;
}

struct fiber *fiber_start(struct machine *machine, void (*main)(void *arg), void *arg,
			  const char *role)
{
	struct slot *slot = spare;

	if (slot)
		spare = slot->next_spare;
	else if (nr_slots < FIBERS_MAX)
		slot = &slots[nr_slots++];
	else
		fail("too many fibers");
	slot->fiber = (struct fiber){ .cpu = below(SHIM_CPUS) };
	slot->main = main;
	slot->arg = arg;
	slot->resume = (struct event){ .run = begin, .machine = machine };
	INIT_LIST_HEAD(&slot->waiting);
	INIT_LIST_HEAD(&slot->fiber.sleeping);
	memcpy(slot->fiber.name, role, strnlen(role, sizeof(slot->fiber.name) - 1));
	event_set(&slot->resume, now + any_delay());
	return &slot->fiber;
}

#define for_each_slot(slot)	for (struct slot *slot = slots; slot < slots + nr_slots; slot++)

u32 fibers_count(const struct machine *machine)
{
	u32 count = 0;

	for_each_slot(slot)
		count += slot->main && slot->resume.machine == machine;
	return count;
}

void fibers_list(void)
{
	for_each_slot(slot)
		if (slot->main)
			printf("%s/%s is %s\n",
			       slot->resume.machine ? slot->resume.machine->name : "",
			       slot->fiber.name,
			       event_pending(&slot->resume) ? "due to wake" : "waiting for ever");
}

void fibers_discard(struct machine *machine)
{
	struct event *event, *next;
	LIST_HEAD(taken);

	take_events(machine, &taken);
	list_for_each_entry_safe(event, next, &taken, node)
		event_cancel(event);
	for_each_slot(slot) {
		if (slot->main && slot->resume.machine == machine) {
			list_del(&slot->waiting);
			slot_free(slot);
		}
	}
}

static void run_next_or_fail(void)
{
	if (!event_run_next() || ++stalled > STALL_EVENTS) {
		fibers_list();
		fail("no progress");
	}
}

static void resume_adopted(struct event *event)
{
	running = &adopted.fiber;
}

/* The program's own thread has the scheduler's stack, so it runs all else while it sleeps. */
static void schedule_others(void)
{
	running = &in_event;
	while (running != &adopted.fiber)
		run_next_or_fail();
}

void fiber_adopt(void)
{
	now = 1;
	stalled = 0;
	adopted = (struct slot){ .fiber.name = "main", .resume.run = resume_adopted };
	INIT_LIST_HEAD(&adopted.waiting);
	INIT_LIST_HEAD(&adopted.fiber.sleeping);
	running = &adopted.fiber;
}

void fiber_move(struct machine *machine)
{
	running_slot()->resume.machine = machine;
	machine_enter(machine);
}

static void sleep_until(u64 at)
{
	struct slot *slot = running_slot();

	if (running->atomic)
		fail("sleeping under a spinlock, or in an interrupt");
	if (running->before_sleep)
		running->before_sleep(running->arg);
	event_set(&slot->resume, at);
	if (slot == &adopted)
		schedule_others();
	else
		context_switch(&slot->context, &scheduler);
}

void fiber_sleep(u64 ns)
{
	sleep_until(now + ns);
}

bool fiber_wait(struct list_head *queue, u64 deadline)
{
	struct slot *slot = running_slot();

	if (running->rcu_depth || running->atomic)
		fail("sleeping under a spinlock or rcu_read_lock(), or in an interrupt");
	if (now >= deadline)
		return false;
	list_add_tail(&slot->waiting, queue);
	sleep_until(deadline);
	list_del_init(&slot->waiting);
	return true;
}

void fibers_wake(struct list_head *queue)
{
	while (!list_empty(queue)) {
		struct slot *slot = list_first_entry(queue, struct slot, waiting);

		list_del_init(&slot->waiting);
		event_set(&slot->resume, now + any_delay());
	}
}

void fiber_wake_at(struct fiber *fiber, u64 at)
{
	event_set(&container_of(fiber, struct slot, fiber)->resume, at);
}

void fiber_check_alive(void)
{
	if (running != &in_event && here && here->dead)
		context_switch(&running_slot()->context, &scheduler);
}

void sim_progress(void)
{
	stalled = 0;
}

u64 short_delay(void)
{
	u64 longest = liberties.step << min(stalled / SLOWING_EVENTS, 16U);

	longest = min(longest, max(liberties.slow_step / 4, liberties.step));
	return between(longest / 32, longest);
}

u64 any_delay(void)
{
	if (one_in(liberties.slow_odds))
		return spread(liberties.step, liberties.slow_step);
	return short_delay();
}

void sim_run(void (*main)(void *arg), void *arg)
{
	struct slot *first;

	now = 1;
	stalled = 0;
	first = container_of(fiber_start(NULL, main, arg, "main"), struct slot, fiber);
	while (first->main == main)
		run_next_or_fail();
	machine_enter(NULL);
}
