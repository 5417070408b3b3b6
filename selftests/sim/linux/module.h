/* SPDX-License-Identifier: GPL-2.0-only */
/* Parameters, notifiers, tracepoints and keys. A simulated pool has no key. */
#ifndef _SIM_LINUX_MODULE_H
#define _SIM_LINUX_MODULE_H

#define KBUILD_MODNAME	"yonder"

struct kernel_param {
	const char *name;
	const struct kernel_param_ops *ops;
	void *arg;
	size_t size;
};

extern const struct kernel_param __start_params[], __stop_params[];

struct kernel_param_ops {
	int (*set)(const char *text, const struct kernel_param *param);
	void *get;
};

int param_set_uint_minmax(const char *text, const struct kernel_param *param, unsigned int least,
			  unsigned int most);
int param_set_copystring(const char *text, const struct kernel_param *param);
/* As a write to /sys/module/yonder/parameters/@name. */
void module_param_set(const char *name, const char *text);

#define define_param(name, ...)							\
	static const struct kernel_param param_##name				\
	__attribute__((section("params"), used)) = { #name, __VA_ARGS__ }
#define module_param_cb(name, ops, arg, mode)	define_param(name, ops, arg)
#define module_param_call(name, set, get, arg, mode) \
	define_param(name, &(const struct kernel_param_ops){ set }, arg)
#define module_param_string(name, text, size, mode) \
	define_param(name, &(const struct kernel_param_ops){ param_set_copystring }, text, size)
#define MODULE_PARM_DESC(name, text)
#define param_get_uint			NULL
#define kstrtou16			kstrtoint
#define kstrtoint(text, base, value)	(*(value) = strtol(text, NULL, base), 0)

struct notifier_block {
	int (*notifier_call)(struct notifier_block *block, unsigned long action, void *data);
	int priority;
};

#define NOTIFY_DONE				0
#define register_reboot_notifier(block)		((void)(block), 0)
#define unregister_reboot_notifier(block)	((void)(block))

void trace_verb(void);

static inline void trace_nothing(int first, ...)
{
}

#define trace_yonder_verb(...)		trace_verb()
#define trace_yonder_chain_end(...)	trace_nothing(0, __VA_ARGS__)
#define trace_yonder_control(...)	trace_nothing(0, __VA_ARGS__)
#define trace_yonder_lease(...)		trace_nothing(0, __VA_ARGS__)
#define trace_yonder_server_phase(...)	trace_nothing(0, __VA_ARGS__)
#define trace_yonder_lock_wait(...)	((void)0)
#define trace_yonder_lock_try(...)	((void)0)
#define trace_yonder_lock_handover(...)	((void)0)
#define trace_yonder_lock_free(...)	((void)0)

struct key {
	int sem;
};

struct user_key_payload {
	unsigned short datalen;
	char data[];
};

struct shash_desc {
	struct crypto_shash *tfm;
};

/* Stands for a call that only a host with a key, a bouncing device or IPv6 would make. */
#define not_simulated(...)	(trace_nothing(0, __VA_ARGS__), WARN_ON("simulated") * -EOPNOTSUPP)

#define SHASH_DESC_ON_STACK(name, hash)	struct shash_desc name[1]
#define crypto_alloc_shash(...)		ERR_PTR(not_simulated(__VA_ARGS__))
#define user_key_payload_locked(key)	ERR_PTR(not_simulated(key))
#define crypto_shash_setkey		not_simulated
#define crypto_shash_init		not_simulated
#define crypto_shash_update		not_simulated
#define crypto_shash_finup		not_simulated
#define crypto_memneq			not_simulated
#define crypto_free_shash		(void)not_simulated
#define shash_desc_zero			(void)not_simulated
#define key_put				(void)not_simulated
#define down_read			(void)not_simulated
#define up_read				(void)not_simulated

#endif /* _SIM_LINUX_MODULE_H */
