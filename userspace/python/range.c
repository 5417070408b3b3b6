// SPDX-License-Identifier: MIT
/* Ranges of keys: scanning, counting and leasing them. */

#include "native.h"

struct range {
	struct bytes start, stop, prefix;
	struct yonder_range range;
};

static void range_put(struct range *r)
{
	bytes_put(&r->start);
	bytes_put(&r->stop);
	bytes_put(&r->prefix);
}

/* Any of the objects may be NULL. */
static int range_get(struct range *r, PyObject *start, PyObject *stop, PyObject *prefix)
{
	*r = (struct range){};
	if ((start && bytes_get(&r->start, start, AS_KEY)) ||
	    (stop && bytes_get(&r->stop, stop, AS_KEY)) ||
	    (prefix && bytes_get(&r->prefix, prefix, AS_KEY))) {
		range_put(r);
		return -1;
	}
	r->range = (struct yonder_range){
		.from = r->start.data,
		.from_len = r->start.len,
		.to = r->stop.data,
		.to_len = r->stop.len,
		.prefix = r->prefix.data,
		.prefix_len = r->prefix.len,
	};
	return 0;
}

PyObject *range_count(PyObject *index, PyObject *args, PyObject *keywords)
{
	static const char *const names[] = { "start", "stop", "prefix", NULL };
	PyObject *start = NULL, *stop = NULL, *prefix = NULL, *result = NULL;
	PyThreadState *thread;
	uint64_t count;
	struct range r;
	int fd, err;

	if (!parse_arguments(args, keywords, "|OO$O:count", names, &start, &stop, &prefix) ||
	    range_get(&r, start, stop, prefix))
		return NULL;
	fd = descriptor_enter(index, &thread);
	if (fd >= 0) {
		err = yonder_count(fd, &r.range, &count);
		descriptor_leave(index, thread);
		result = err ? raise_error(err) : PyLong_FromUnsignedLongLong(count);
	}
	range_put(&r);
	return result;
}

PyObject *range_lease(PyObject *index, PyObject *args, PyObject *keywords)
{
	static const char *const names[] = { "mode", "start", "stop", "prefix", NULL };
	PyObject *start = NULL, *stop = NULL, *prefix = NULL, *result = NULL;
	PyThreadState *thread;
	int mode, fd, err;
	struct range r;

	if (!parse_arguments(args, keywords, "i|OO$O:lease", names, &mode, &start, &stop,
			     &prefix) ||
	    range_get(&r, start, stop, prefix))
		return NULL;
	fd = descriptor_enter(index, &thread);
	if (fd >= 0) {
		err = yonder_set_lease(fd, &r.range, mode);
		descriptor_leave(index, thread);
		result = none_or_error(err);
	}
	range_put(&r);
	return result;
}

/* From this version of Python on, a tuple that has been hashed cannot be filled again. */
#define TUPLES_KEEP_HASH	0x030e0000

struct scan {
	PyObject base;
	PyObject *index;		/* NULL once it has ended */
	struct yonder_iter *iter;	/* likewise */
	PyObject *tuple;		/* yielded before; as in zip(), reused once it is free */
	bool bare_keys;			/* it yields keys, and not pairs */
	bool waiting;			/* a thread is using @iter without the GIL */
};

PyTypeObject *scan_type;

/* A NULL @range has no keys. */
static PyObject *scan_new(PyObject *index, const struct yonder_range *range, bool bare_keys)
{
	int fd = descriptor_peek(index), err;
	struct yonder_iter *iter = NULL;
	struct scan *scan;

	if (fd < 0)
		return NULL;
	if (range) {
		err = yonder_iter_open(fd, range, &iter);
		if (err)
			return raise_error(err);
	}
	scan = (struct scan *)PyType_GenericAlloc(scan_type, 0);
	if (!scan) {
		yonder_iter_close(iter);
		return NULL;
	}
	scan->index = iter ? Py_NewRef(index) : NULL;
	scan->iter = iter;
	scan->bare_keys = bare_keys;
	return &scan->base;
}

PyObject *range_scan(PyObject *index, PyObject *args, PyObject *keywords)
{
	static const char *const names[] = {
		"start", "stop", "prefix", "limit", "reverse", "keys_only", NULL
	};
	PyObject *start = NULL, *stop = NULL, *prefix = NULL, *limit = Py_None, *scan;
	int reverse = 0, keys_only = 0;
	uint64_t most = 0;
	struct range r;

	if (!parse_arguments(args, keywords, "|OO$OOpp:scan", names, &start, &stop, &prefix, &limit,
			     &reverse, &keys_only) ||
	    (limit != Py_None && !to_u64(limit, &most)) || range_get(&r, start, stop, prefix))
		return NULL;
	r.range.limit = most;
	r.range.flags = (reverse ? YONDER_OP_REVERSE : 0) | (keys_only ? YONDER_OP_KEYS_ONLY : 0);
	scan = scan_new(index, most || limit == Py_None ? &r.range : NULL, false);
	range_put(&r);
	return scan;
}

PyObject *range_keys(PyObject *index, PyObject *reverse)
{
	struct yonder_range all = { .flags = YONDER_OP_KEYS_ONLY };

	if (reverse == Py_True)
		all.flags |= YONDER_OP_REVERSE;
	return scan_new(index, &all, true);
}

static int scan_end(PyObject *self)
{
	struct scan *scan = (struct scan *)self;

	yonder_iter_close(scan->iter);
	scan->iter = NULL;
	Py_CLEAR(scan->tuple);
	Py_CLEAR(scan->index);
	return 0;
}

static int scan_check_idle(struct scan *scan)
{
	if (!scan->waiting)
		return 0;
	PyErr_SetString(PyExc_ValueError, "another thread is using this iterator");
	return -1;
}

/* Returns 1 with an item, or 0 at the end. After an error it can be called again. */
static int scan_read(struct scan *scan, struct yonder_item *item)
{
	PyThreadState *thread;
	int got;

	if (yonder_iter_ready(scan->iter))
		return descriptor_peek(scan->index) < 0 ? -1 : yonder_iter_next(scan->iter, item);

	scan->waiting = true;
	/* A loop in C, such as list()'s, gives Python no other chance to handle a signal. */
	if (PyErr_CheckSignals() || descriptor_enter(scan->index, &thread) < 0) {
		scan->waiting = false;
		return -1;
	}
	got = yonder_iter_next(scan->iter, item);
	descriptor_leave(scan->index, thread);
	scan->waiting = false;
	if (got < 0) {
		raise_error(got);
		return -1;
	}
	return got;
}

/* Returns a tuple that nothing else refers to. */
static PyObject *scan_take_tuple(struct scan *scan)
{
	PyObject *tuple = scan->tuple;

	if (tuple && Py_REFCNT(tuple) == 1) {
		scan->tuple = NULL;
		return tuple;
	}
	tuple = PyTuple_New(2);
	/* It will be in no cycle, which would take the collector far longer to find out. */
	if (tuple)
		PyObject_GC_UnTrack(tuple);
	return tuple;
}

/* Making a tuple can run finalizers, which may use the scan. So @item is copied first. */
static PyObject *scan_pair(struct scan *scan, const struct yonder_item *item)
{
	PyObject *key = PyBytes_FromStringAndSize(item->key, item->key_len);
	PyObject *value = key ? PyBytes_FromStringAndSize(item->value, item->value_len) : NULL;
	PyObject *pair = value ? scan_take_tuple(scan) : NULL;

	if (!pair) {
		Py_XDECREF(key);
		Py_XDECREF(value);
		return NULL;
	}
	PyTuple_SetItem(pair, 0, key);
	PyTuple_SetItem(pair, 1, value);
	if (!scan->tuple && Py_Version < TUPLES_KEEP_HASH)
		scan->tuple = Py_NewRef(pair);
	return pair;
}

static PyObject *scan_next(PyObject *self)
{
	struct scan *scan = (struct scan *)self;
	struct yonder_item item;
	int got;

	if (scan_check_idle(scan) || !scan->iter)
		return NULL;
	got = scan_read(scan, &item);
	if (!got)
		scan_end(self);
	if (got <= 0)
		return NULL;
	if (scan->bare_keys)
		return PyBytes_FromStringAndSize(item.key, item.key_len);
	return scan_pair(scan, &item);
}

static PyObject *scan_close(PyObject *self, PyObject *unused)
{
	if (scan_check_idle((struct scan *)self))
		return NULL;
	scan_end(self);
	return Py_NewRef(Py_None);
}

static int scan_traverse(PyObject *self, visitproc visit, void *arg)
{
	Py_VISIT(Py_TYPE(self));
	Py_VISIT(((struct scan *)self)->index);
	return 0;
}

static void scan_dealloc(PyObject *self)
{
	PyObject_GC_UnTrack(self);
	scan_end(self);
	free_instance(self);
}

static PyMethodDef scan_methods[] = {
	{ "close", scan_close, METH_NOARGS, "close($self, /)\n--\n\nEnd the scan early." },
	{}
};

static PyType_Slot scan_slots[] = {
	{ Py_tp_doc, "An iterator over a range of an index. After an error it can go on." },
	{ Py_tp_dealloc, scan_dealloc },
	{ Py_tp_traverse, scan_traverse },
	{ Py_tp_clear, scan_end },
	{ Py_tp_iter, PyObject_SelfIter },
	{ Py_tp_iternext, scan_next },
	{ Py_tp_methods, scan_methods },
	{}
};

PyType_Spec scan_spec = {
	.name = "yonder._native.Scan",
	.basicsize = sizeof(struct scan),
	.flags = Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION,
	.slots = scan_slots,
};
