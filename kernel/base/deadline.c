// SPDX-License-Identifier: GPL-2.0-only

#include <linux/moduleparam.h>
#include <linux/printk.h>

#include "base/deadline.h"

#define IO_TIMEOUT_MAX	86400

static unsigned int io_timeout __read_mostly = 30;

static int set_io_timeout(const char *text, const struct kernel_param *param)
{
	int err = param_set_uint_minmax(text, param, 1, IO_TIMEOUT_MAX);

	if (err)
		pr_err("yonder: io_timeout must be from 1 to %d seconds\n", IO_TIMEOUT_MAX);
	return err;
}

module_param_call(io_timeout, set_io_timeout, param_get_uint, &io_timeout, 0644);
MODULE_PARM_DESC(io_timeout, "Seconds to wait for a server, lock or lease (default 30)");

u64 yonder_io_deadline(void)
{
	return yonder_deadline_ms(READ_ONCE(io_timeout) * MSEC_PER_SEC);
}
