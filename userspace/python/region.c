// SPDX-License-Identifier: MIT
/* A region's type. */

#include "native.h"

PyTypeObject *region_type;

static PyObject *region_size(PyObject *self, void *unused)
{
	PyThreadState *thread;
	uint64_t size;
	int fd, err;

	fd = descriptor_enter(self, &thread);
	if (fd < 0)
		return NULL;
	err = yonder_region_size(fd, &size);
	descriptor_leave(self, thread);
	return err ? raise_error(err) : PyLong_FromUnsignedLongLong(size);
}

static PyObject *region_advise(PyObject *self, PyObject *args, PyObject *keywords)
{
	static const char *const names[] = { "advice", "offset", "length", NULL };
	uint64_t offset = 0, len = 0;
	PyThreadState *thread;
	int advice, fd, err;

	if (!parse_arguments(args, keywords, "i|O&O&:advise", names, &advice, to_u64, &offset,
			     to_u64, &len))
		return NULL;
	fd = descriptor_enter(self, &thread);
	if (fd < 0)
		return NULL;
	err = yonder_region_advise(fd, offset, len, advice);
	descriptor_leave(self, thread);
	return none_or_error(err);
}

static PyObject *on_span(PyObject *self, PyObject *args, PyObject *keywords, const char *format,
			 int (*call)(int fd, uint64_t offset, uint64_t len))
{
	static const char *const names[] = { "offset", "length", NULL };
	uint64_t offset = 0, len = 0;
	PyThreadState *thread;
	int fd, err;

	if (!parse_arguments(args, keywords, format, names, to_u64, &offset, to_u64, &len))
		return NULL;
	fd = descriptor_enter(self, &thread);
	if (fd < 0)
		return NULL;
	err = call(fd, offset, len);
	descriptor_leave(self, thread);
	return none_or_error(err);
}

static PyObject *region_flush(PyObject *self, PyObject *args, PyObject *keywords)
{
	return on_span(self, args, keywords, "|O&O&:flush", yonder_region_flush);
}

static PyObject *region_refresh(PyObject *self, PyObject *args, PyObject *keywords)
{
	return on_span(self, args, keywords, "|O&O&:refresh", yonder_region_refresh);
}

static PyObject *region_run(PyObject *self, PyObject *args)
{
	char report[YONDER_RUN_REPORT_SIZE];
	PyObject *arguments, *result = NULL;
	const char *task, **words;
	PyThreadState *thread;
	uint64_t offset, len;
	int fd, err;

	if (!PyArg_ParseTuple(args, "O&O!O&O&", to_string, &task, &PyTuple_Type, &arguments,
			      to_u64, &offset, to_u64, &len))
		return NULL;
	words = calloc(Py_SIZE(arguments) + 1, sizeof(*words));
	if (!words)
		return PyErr_NoMemory();
	for (Py_ssize_t i = 0; i < Py_SIZE(arguments); i++)
		if (!to_string(PyTuple_GetItem(arguments, i), &words[i]))
			goto out;
	fd = descriptor_enter(self, &thread);
	if (fd < 0)
		goto out;
	err = yonder_region_run(fd, offset, len, task, words, report);
	descriptor_leave(self, thread);
	result = err ? raise_error(err) : PyUnicode_DecodeUTF8(report, strlen(report), "replace");
out:
	free(words);
	return result;
}

static PyObject *region_copy_to(PyObject *self, PyObject *args, PyObject *keywords)
{
	static const char *const names[] = { "target", "offset", "length", NULL };
	uint64_t offset = 0, len = 0, ferried;
	PyThreadState *thread;
	PyObject *target;
	int from, to, err;

	if (!parse_arguments(args, keywords, "O!|O&O&:copy_to", names, region_type, &target,
			     to_u64, &offset, to_u64, &len))
		return NULL;
	/* With both known to be open, nothing raises while one of them is held. */
	if (descriptor_peek(self) < 0 || descriptor_peek(target) < 0)
		return NULL;
	to = descriptor_get(target);
	from = descriptor_enter(self, &thread);
	err = yonder_region_copy(from, to, offset, len, &ferried);
	descriptor_put(target);
	descriptor_leave(self, thread);
	return err ? raise_error(err) : PyLong_FromUnsignedLongLong(ferried);
}

/* Returns the buffer's address. */
static PyObject *region_set_registered(PyObject *self, PyObject *args)
{
	PyObject *object, *address = NULL;
	PyThreadState *thread;
	struct bytes buffer;
	int wanted, fd, err;

	if (!PyArg_ParseTuple(args, "Op", &object, &wanted) ||
	    bytes_get(&buffer, object, AS_TARGET))
		return NULL;
	fd = descriptor_enter(self, &thread);
	if (fd >= 0) {
		err = wanted ? yonder_buffer_register(fd, buffer.data, buffer.len) :
			       yonder_buffer_unregister(fd, buffer.data);
		descriptor_leave(self, thread);
		address = err ? raise_error(err) : PyLong_FromVoidPtr(buffer.data);
	}
	bytes_put(&buffer);
	return address;
}

/* A batch on a region. */
struct io_list {
	struct yonder_io *ios;
	struct bytes *buffers;
	size_t nr;
	struct bytes words;	/* registered; the atomics leave their results here */
	size_t nr_words;
};

static bool io_is_atomic(int opcode)
{
	return opcode == YONDER_IO_CAS || opcode == YONDER_IO_ADD;
}

/* @step is a tuple: opcode, barrier, offset, buffer or None, compare, operand. */
static int io_list_add(struct io_list *list, PyObject *step)
{
	struct bytes *buffer = &list->buffers[list->nr];
	struct yonder_io *io = &list->ios[list->nr];
	uint64_t offset, compare = 0, operand = 0;
	int opcode, barrier;
	PyObject *object;

	if (!PyArg_Parse(step, "(ipO&OO&O&)", &opcode, &barrier, to_u64, &offset, &object,
			 to_word, &compare, to_word, &operand))
		return -1;
	if (!io_is_atomic(opcode)) {
		if (bytes_get(buffer, object, opcode == YONDER_IO_READ ? AS_TARGET : AS_SOURCE))
			return -1;
	} else if (list->nr_words < list->words.len / sizeof(uint64_t)) {
		buffer->data = list->words.data + list->nr_words++ * sizeof(uint64_t);
		buffer->len = sizeof(uint64_t);
	} else {
		PyErr_SetString(PyExc_ValueError, "there is no room for an atomic's result");
		return -1;
	}
	yonder_prep_io(io, opcode, (uintptr_t)buffer->data, buffer->len, offset);
	io->flags = barrier ? YONDER_IO_BARRIER : 0;
	io->compare = compare;
	io->operand = operand;
	list->nr++;
	return 0;
}

static PyObject *io_result(const struct yonder_io *io)
{
	uint64_t result = io->len;

	if (io->status)
		return raise_error(yonder_io_status(io));
	if (io_is_atomic(io->opcode))
		memcpy(&result, (void *)(uintptr_t)io->addr, sizeof(result));
	return PyLong_FromUnsignedLongLong(result);
}

static PyObject *io_list_run(struct io_list *list, PyObject *region)
{
	PyThreadState *thread;
	PyObject *results;
	int fd, err;

	fd = descriptor_enter(region, &thread);
	if (fd < 0)
		return NULL;
	err = yonder_region_submit(fd, list->ios, list->nr);
	descriptor_leave(region, thread);
	if (err)
		return raise_error(err);

	results = PyList_New(0);
	for (size_t i = 0; results && i < list->nr; i++) {
		PyObject *result = result_or_error(io_result(&list->ios[i]));

		if (!result || PyList_Append(results, result))
			Py_CLEAR(results);
		Py_XDECREF(result);
	}
	return results;
}

static PyObject *region_submit(PyObject *self, PyObject *args)
{
	PyObject *steps, *words, *results = NULL;
	struct io_list list = {};

	if (!PyArg_ParseTuple(args, "O!O", &PyTuple_Type, &steps, &words) ||
	    (words != Py_None && bytes_get(&list.words, words, AS_TARGET)))
		return NULL;
	list.ios = PyMem_Calloc(Py_SIZE(steps), sizeof(*list.ios));
	list.buffers = PyMem_Calloc(Py_SIZE(steps), sizeof(*list.buffers));
	if (!list.ios || !list.buffers) {
		PyErr_NoMemory();
		goto out;
	}
	while (list.nr < Py_SIZE(steps))
		if (io_list_add(&list, PyTuple_GetItem(steps, list.nr)))
			goto out;
	results = io_list_run(&list, self);
out:
	while (list.nr)
		bytes_put(&list.buffers[--list.nr]);
	PyMem_Free(list.buffers);
	PyMem_Free(list.ios);
	bytes_put(&list.words);
	return results;
}

static PyMethodDef region_methods[] = {
	{ "advise", METHOD(region_advise), METH_VARARGS | METH_KEYWORDS,
	  "advise($self, /, advice, offset=0, length=0)\n--\n\n"
	  "Say how this host will use the range." },
	{ "flush", METHOD(region_flush), METH_VARARGS | METH_KEYWORDS,
	  "flush($self, /, offset=0, length=0)\n--\n\n"
	  "Send this host's writes in the range to the servers." },
	{ "refresh", METHOD(region_refresh), METH_VARARGS | METH_KEYWORDS,
	  "refresh($self, /, offset=0, length=0)\n--\n\n"
	  "Flush the range, and forget what this host has cached of it." },
	{ "copy_to", METHOD(region_copy_to), METH_VARARGS | METH_KEYWORDS,
	  "copy_to($self, /, target, offset=0, length=0)\n--\n\n"
	  "Have the servers copy a range. Return how many bytes had to come by this host." },
	{ "_run", region_run, METH_VARARGS,
	  "_run($self, task, arguments, offset, length, /)\n--\n\n" },
	{ "_set_registered", region_set_registered, METH_VARARGS,
	  "_set_registered($self, buffer, wanted, /)\n--\n\n" },
	{ "_submit", region_submit, METH_VARARGS, "_submit($self, steps, words, /)\n--\n\n" },
	{}
};

static PyGetSetDef region_attributes[] = {
	{ "size", region_size },
	{}
};

static PyType_Slot region_slots[] = {
	{ Py_tp_methods, region_methods },
	{ Py_tp_getset, region_attributes },
	{}
};

PyType_Spec region_spec = {
	.name = "yonder._native.Region",
	.basicsize = sizeof(struct descriptor),
	.flags = Py_TPFLAGS_BASETYPE | Py_TPFLAGS_IMMUTABLETYPE,
	.slots = region_slots,
};
