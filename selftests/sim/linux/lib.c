// SPDX-License-Identifier: GPL-2.0-only
#include "../core/sim.h"

#undef snprintf

void list_sort(void *arg, struct list_head *list,
	       int (*compare)(void *arg, const struct list_head *a, const struct list_head *b))
{
	LIST_HEAD(unsorted);

	list_splice_init(list, &unsorted);
	while (!list_empty(&unsorted)) {
		struct list_head *node = unsorted.next, *after = list->prev;

		while (after != list && compare(arg, after, node) > 0)
			after = after->prev;
		list_move(node, after);
	}
}

void get_random_bytes(void *bytes, size_t len)
{
	dice_fill(bytes, len);
}

long strscpy(char *to, const char *from, size_t size)
{
	size_t len = strnlen(from, size - 1);

	memmove(to, from, len);
	to[len] = '\0';
	return from[len] ? -E2BIG : (long)len;
}

long strscpy_pad(char *to, const char *from, size_t size)
{
	return strscpy(memset(to, 0, size), from, size);
}

static int print_ipv4(char *text, size_t size, const u8 *ip)
{
	return snprintf(text, size, "%u.%u.%u.%u", ip[0], ip[1], ip[2], ip[3]);
}

static int print_pointer(char *text, size_t size, const char *kind, int width, const void *ptr)
{
	const struct sockaddr_in *in = ptr;
	char ip[16];

	if (!strcmp(kind, "e"))
		return snprintf(text, size, "-%s", strerrorname_np(-PTR_ERR(ptr)));
	if (!strcmp(kind, "E"))
		return snprintf(text, size, "%.*s", width, (const char *)ptr);
	if (!strcmp(kind, "I4"))
		return print_ipv4(text, size, ptr);
	if (strcmp(kind, "ISpc") != 0 || in->sin_family != AF_INET)
		fail("the simulator cannot print %%p%s", kind);
	print_ipv4(ip, sizeof(ip), (const u8 *)&in->sin_addr);
	return snprintf(text, size, "%s:%u", ip, ntohs(in->sin_port));
}

/* Print the conversion at *@format, and move past it. */
static int convert(char *text, size_t size, const char **format, va_list *args)
{
	size_t len = 2 + strspn(*format + 1, "0123456789#-.*hlz");
	char spec[16] = "", kind[8] = "";
	int width = 0;

	memcpy(spec, *format, len);
	*format += len;
	if (strchr(spec, '*'))
		width = va_arg(*args, int);
	switch (spec[len - 1]) {
	case '%':
		return snprintf(text, size, "%%");
	case 'p':
		for (len = 0; isalnum(**format); len++)
			kind[len] = *(*format)++;
		return print_pointer(text, size, kind, width, va_arg(*args, void *));
	case 's':
		if (strchr(spec, '*'))
			return snprintf(text, size, spec, width, va_arg(*args, char *));
		return snprintf(text, size, spec, va_arg(*args, char *));
	default:
		if (strpbrk(spec, "lz"))
			return snprintf(text, size, spec, va_arg(*args, long));
		return snprintf(text, size, spec, va_arg(*args, int));
	}
}

int kernel_vsnprintf(char *text, size_t size, const char *format, va_list args)
{
	char whole[1024];
	size_t len = 0;
	va_list rest;

	va_copy(rest, args);
	while (*format && len < sizeof(whole) - 1) {
		if (*format == '%')
			len += convert(whole + len, sizeof(whole) - len, &format, &rest);
		else
			whole[len++] = *format++;
	}
	va_end(rest);
	whole[min(len, sizeof(whole) - 1)] = '\0';
	if (size)
		strscpy(text, whole, size);
	return len;
}

int kernel_snprintf(char *text, size_t size, const char *format, ...)
{
	va_list args;
	int len;

	va_start(args, format);
	len = kernel_vsnprintf(text, size, format, args);
	va_end(args);
	return len;
}

void printk(const char *format, ...)
{
	char line[512];
	va_list args;

	observe(logs);
	if (!tracing)
		return;
	va_start(args, format);
	kernel_vsnprintf(line, sizeof(line), format, args);
	va_end(args);
	trace("logs: %.*s", (int)strcspn(line, "\n"), line);
}

int in4_pton(const char *text, int len, u8 *ip, int delimiter, const char **end)
{
	int used = 0;

	if (sscanf(text, "%hhu.%hhu.%hhu.%hhu%n", ip, ip + 1, ip + 2, ip + 3, &used) != 4)
		return 0;
	*end = text + used;
	return 1;
}

int param_set_uint_minmax(const char *text, const struct kernel_param *param, unsigned int least,
			  unsigned int most)
{
	unsigned long value = strtoul(text, NULL, 0);

	if (value < least || value > most)
		return -EINVAL;
	*(unsigned int *)param->arg = value;
	return 0;
}

int param_set_copystring(const char *text, const struct kernel_param *param)
{
	return strscpy(param->arg, text, param->size) < 0 ? -ENOSPC : 0;
}

void module_param_set(const char *name, const char *text)
{
	for (const struct kernel_param *param = __start_params; param < __stop_params; param++)
		if (!strcmp(param->name, name) && !param->ops->set(text, param))
			return;
	fail("the module refuses %s=%s", name, text);
}
