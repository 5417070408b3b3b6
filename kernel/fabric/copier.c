// SPDX-License-Identifier: GPL-2.0-only

#include <linux/bitops.h>
#include <linux/sched.h>

#include "fabric/copier.h"

void yonder_copier_end(struct yonder_copier *copier, unsigned int slot, int status)
{
	unsigned long flags;

	spin_lock_irqsave(&copier->wq.lock, flags);
	copier->ended |= BIT(slot);
	copier->error = copier->error ?: status;
	wake_up_locked(&copier->wq);
	spin_unlock_irqrestore(&copier->wq.lock, flags);
}

int yonder_copier_run(struct yonder_copier *copier, unsigned int nr_slots)
{
	unsigned long ended, reading = 0;
	unsigned int slot, busy = nr_slots;
	int ret, err = 0;

	init_waitqueue_head(&copier->wq);
	copier->ended = BIT(nr_slots) - 1;
	copier->error = 0;
	while (busy) {
		/* Every read and write ends, within its connection's time-out. */
		wait_event_idle(copier->wq, READ_ONCE(copier->ended));
		spin_lock_irq(&copier->wq.lock);
		ended = copier->ended;
		copier->ended = 0;
		err = err ?: copier->error;
		spin_unlock_irq(&copier->wq.lock);

		for_each_set_bit(slot, &ended, nr_slots) {
			ret = err;
			if (!ret && __test_and_clear_bit(slot, &reading))
				ret = copier->write(copier, slot);
			if (!ret) {
				__set_bit(slot, &reading);
				ret = copier->read(copier, slot);
			}
			if (ret <= 0) {
				err = ret;
				busy--;
			}
		}
		cond_resched();
	}
	return err;
}
