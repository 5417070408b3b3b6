/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _SHIM_LINUX_PRINTK_H
#define _SHIM_LINUX_PRINTK_H

#include <hooks.h>
#include <stdio.h>

#ifndef pr_fmt
#define pr_fmt(format) format
#endif

#define pr_err(format, ...)	shim_log(pr_fmt(format), ##__VA_ARGS__)
#define pr_warn			pr_err
#define pr_info			pr_err
#define pr_debug		pr_err
#define pr_err_ratelimited	pr_err
#define pr_warn_ratelimited	pr_err
#define pr_info_ratelimited	pr_err

#endif /* _SHIM_LINUX_PRINTK_H */
