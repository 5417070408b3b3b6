// SPDX-License-Identifier: MIT
/*
 * What an open index and an open region have in common.
 *
 * A call uses the file descriptor without the GIL. If close() freed its number meanwhile, the
 * call could reach whatever is opened next. So close() first refuses new calls, and then waits
 * for those that are under way.
 */

#include "native.h"

#include <unistd.h>

/* How many forks lie between this process and the one that imported the module. */
static unsigned long fork_depth;

static void count_fork(void)
{
	fork_depth++;
}

int descriptor_setup(void)
{
	if (!pthread_atfork(NULL, NULL, count_fork))
		return 0;
	PyErr_NoMemory();
	return -1;
}

/* The threads that held the lock at a fork do not exist in the child. */
static pthread_rwlock_t *users_of(struct descriptor *desc)
{
	if (desc->fork_depth != fork_depth) {
		desc->fork_depth = fork_depth;
		pthread_rwlock_init(&desc->users, NULL);
	}
	return &desc->users;
}

int descriptor_peek(PyObject *self)
{
	struct descriptor *desc = (struct descriptor *)self;
	PyObject *name;

	if (desc->fd >= 0)
		return desc->fd;
	name = PyObject_GetAttrString(self, "name");
	if (name)
		PyErr_Format(PyExc_ValueError, "%R is closed", name);
	Py_XDECREF(name);
	return -1;
}

int descriptor_get(PyObject *self)
{
	int fd = descriptor_peek(self);

	/* This never waits: only close() takes the write lock, and it clears the number first. */
	if (fd >= 0)
		pthread_rwlock_rdlock(users_of((struct descriptor *)self));
	return fd;
}

void descriptor_put(PyObject *self)
{
	pthread_rwlock_unlock(&((struct descriptor *)self)->users);
}

int descriptor_enter(PyObject *self, PyThreadState **thread)
{
	int fd = descriptor_get(self);

	*thread = fd < 0 ? NULL : PyEval_SaveThread();
	return fd;
}

/* The lock goes first, because a daemon thread never gets the GIL back once Python is exiting. */
void descriptor_leave(PyObject *self, PyThreadState *thread)
{
	descriptor_put(self);
	PyEval_RestoreThread(thread);
}

static PyObject *descriptor_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
	struct descriptor *desc = (struct descriptor *)PyType_GenericAlloc(type, 0);

	if (!desc)
		return NULL;
	desc->fd = -1;
	desc->fork_depth = fork_depth;
	pthread_rwlock_init(&desc->users, NULL);
	return &desc->base;
}

/* No sync: its error would reach nobody, and be missed by a process that shares the file. */
static void descriptor_dealloc(PyObject *self)
{
	struct descriptor *desc = (struct descriptor *)self;

	if (desc->fd >= 0)
		without_gil(close(desc->fd));
	free_instance(self);
}

static PyObject *descriptor_open(PyObject *self, PyObject *args)
{
	struct descriptor *desc = (struct descriptor *)self;
	unsigned int flags;
	const char *name;
	int kind, fd;

	if (!PyArg_ParseTuple(args, "O&iI", to_string, &name, &kind, &flags))
		return NULL;
	if (desc->was_opened)
		return PyErr_Format(PyExc_ValueError, "an object is opened only once");
	desc->was_opened = true;
	if (kind == YONDER_KIND_REGION)
		fd = without_gil(yonder_region_open(name, flags));
	else
		fd = without_gil(yonder_open(name, flags));
	if (fd >= 0)
		desc->fd = fd;
	else
		desc->was_opened = false;
	return none_or_error(fd);
}

static int close_when_unused(pthread_rwlock_t *users, int fd)
{
	pthread_rwlock_wrlock(users);
	pthread_rwlock_unlock(users);
	return yonder_close(fd);
}

static PyObject *descriptor_close(PyObject *self, PyObject *unused)
{
	struct descriptor *desc = (struct descriptor *)self;
	pthread_rwlock_t *users = users_of(desc);
	int fd = desc->fd;

	if (fd < 0)
		return Py_NewRef(Py_None);
	desc->fd = -1;
	return none_or_error(without_gil(close_when_unused(users, fd)));
}

static PyObject *descriptor_fileno(PyObject *self, PyObject *unused)
{
	int fd = descriptor_peek(self);

	return fd < 0 ? NULL : PyLong_FromLong(fd);
}

static PyObject *descriptor_sync(PyObject *self, PyObject *unused)
{
	PyThreadState *thread;
	int fd, err;

	fd = descriptor_enter(self, &thread);
	if (fd < 0)
		return NULL;
	err = yonder_sync(fd);
	descriptor_leave(self, thread);
	return none_or_error(err);
}

static PyObject *descriptor_counters(PyObject *self, PyObject *args)
{
	struct yonder_stats stats;
	PyThreadState *thread;
	PyObject *counters;
	int kind, fd, err;

	if (!PyArg_ParseTuple(args, "i", &kind))
		return NULL;
	fd = descriptor_enter(self, &thread);
	if (fd < 0)
		return NULL;
	err = yonder_get_stats(fd, &stats);
	descriptor_leave(self, thread);
	if (err)
		return raise_error(err);

	counters = PyDict_New();
	for (unsigned int i = 0; counters && i < YONDER_STAT_SLOTS; i++) {
		const char *name = kind == YONDER_KIND_REGION ? yonder_region_counter_name(i) :
								yonder_counter_name(i);
		PyObject *count;

		if (!name)
			continue;
		count = PyLong_FromUnsignedLongLong(stats.counter[i]);
		if (!count || PyDict_SetItemString(counters, name, count))
			Py_CLEAR(counters);
		Py_XDECREF(count);
	}
	return counters;
}

static PyObject *descriptor_closed(PyObject *self, void *unused)
{
	return PyBool_FromLong(((struct descriptor *)self)->fd < 0);
}

static PyMethodDef descriptor_methods[] = {
	{ "_open", descriptor_open, METH_VARARGS, "_open($self, name, kind, flags, /)\n--\n\n" },
	{ "_counters", descriptor_counters, METH_VARARGS, "_counters($self, kind, /)\n--\n\n" },
	{ "fileno", descriptor_fileno, METH_NOARGS, "fileno($self, /)\n--\n\n" },
	{ "sync", descriptor_sync, METH_NOARGS,
	  "sync($self, /)\n--\n\n"
	  "Wait until the writes that this host holds back are stored." },
	{ "close", descriptor_close, METH_NOARGS,
	  "close($self, /)\n--\n\n"
	  "Wait for other threads' calls, sync and close. It is closed even if that raises." },
	{}
};

static PyGetSetDef descriptor_attributes[] = {
	{ "closed", descriptor_closed },
	{}
};

static PyType_Slot descriptor_slots[] = {
	{ Py_tp_new, descriptor_new },
	{ Py_tp_dealloc, descriptor_dealloc },
	{ Py_tp_methods, descriptor_methods },
	{ Py_tp_getset, descriptor_attributes },
	{}
};

PyType_Spec descriptor_spec = {
	.name = "yonder._native.Descriptor",
	.basicsize = sizeof(struct descriptor),
	.flags = Py_TPFLAGS_BASETYPE | Py_TPFLAGS_IMMUTABLETYPE,
	.slots = descriptor_slots,
};
