// SPDX-License-Identifier: MIT
/* Storing the pairs of an iterable, which may have any length, a chunk at a time. */

#include "native.h"

#define CHUNK_BYTES	(16 << 20)

/* yonder_load() writes full leaves only if it is given many. */
#define LOAD_CHUNK	65536

/* Like dict.update(), this takes any iterable of two for a pair. */
static struct yonder_op *add_pair(struct op_list *puts, PyObject *item)
{
	PyObject *pair = PyTuple_CheckExact(item) ? Py_NewRef(item) : PySequence_Tuple(item);
	struct yonder_op *put = NULL;

	if (!pair)
		return NULL;
	if (Py_SIZE(pair) == 2)
		put = op_list_add(puts, YONDER_OP_PUT, PyTuple_GetItem(pair, 0),
				  PyTuple_GetItem(pair, 1), NULL);
	else
		PyErr_Format(PyExc_ValueError, "a pair is a key and a value, not %zd items",
			     Py_SIZE(pair));
	Py_DECREF(pair);
	return put;
}

/* Returns 1 if @puts is full, or 0 if @pairs has ended. */
static int gather(struct op_list *puts, PyObject *pairs, size_t most)
{
	size_t bytes = 0;

	while (puts->nr < most && bytes < CHUNK_BYTES) {
		PyObject *item = PyIter_Next(pairs);
		struct yonder_op *put;

		if (!item)
			return PyErr_Occurred() ? -1 : 0;
		put = add_pair(puts, item);
		Py_DECREF(item);
		if (!put)
			return -1;
		bytes += put->value_len;
	}
	return 1;
}

static int store(PyObject *index, submit_fn *submit, struct op_list *puts)
{
	if (puts->nr && ops_submit(index, submit, puts->ops, puts->nr))
		return -1;
	for (size_t i = 0; i < puts->nr; i++) {
		if (puts->ops[i].status) {
			raise_error(yonder_op_status(&puts->ops[i]));
			return -1;
		}
	}
	return 0;
}

/* As in a dict, the pairs before an exception are stored. If that fails, its error is raised. */
static void store_before_exception(PyObject *index, submit_fn *submit, struct op_list *puts)
{
	PyObject *type, *value, *traceback;

	PyErr_Fetch(&type, &value, &traceback);
	if (!store(index, submit, puts)) {
		PyErr_Restore(type, value, traceback);
		return;
	}
	Py_XDECREF(type);
	Py_XDECREF(value);
	Py_XDECREF(traceback);
}

static PyObject *store_all(PyObject *index, PyObject *pairs, submit_fn *submit, size_t most)
{
	PyObject *iterator = PyObject_GetIter(pairs);
	struct op_list puts = {};
	int more;

	if (!iterator)
		return NULL;
	do {
		op_list_clear(&puts);
		more = gather(&puts, iterator, most);
		if (more < 0)
			store_before_exception(index, submit, &puts);
		else if (store(index, submit, &puts) || (more && PyErr_CheckSignals()))
			more = -1;
	} while (more > 0);
	op_list_free(&puts);
	Py_DECREF(iterator);
	return more < 0 ? NULL : Py_NewRef(Py_None);
}

PyObject *put_pairs(PyObject *index, PyObject *pairs)
{
	return store_all(index, pairs, yonder_submit, YONDER_BATCH_MAX);
}

PyObject *load_pairs(PyObject *index, PyObject *pairs)
{
	return store_all(index, pairs, yonder_load, LOAD_CHUNK);
}
