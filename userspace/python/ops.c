// SPDX-License-Identifier: MIT
/*
 * Operations on an index. Each points straight into Python's objects, and keeps a reference to
 * them, so that it can run without the GIL.
 */

#include "native.h"

#define CAPACITY_FIRST	64

int op_prepare(struct yonder_op *op, struct op_owners *owners, enum yonder_opcode opcode,
	       PyObject *key, PyObject *value, PyObject *expected, enum bytes_use value_use)
{
	struct bytes k, v = {}, aux = {};

	if (bytes_get(&k, key, AS_KEY))
		return -1;
	if (value && bytes_get(&v, value, opcode == YONDER_OP_GET ? AS_TARGET : value_use))
		goto put_key;
	if (expected && bytes_get(&aux, expected, value_use))
		goto put_value;
	yonder_prep(op, opcode, k.data, k.len, v.data, v.len, aux.data, aux.len);
	*owners = (struct op_owners){ k.owner, v.owner, aux.owner };
	return 0;

put_value:
	bytes_put(&v);
put_key:
	bytes_put(&k);
	return -1;
}

void op_release(struct op_owners *owners)
{
	Py_DECREF(owners->key);
	Py_XDECREF(owners->value);
	Py_XDECREF(owners->aux);
}

int op_outcome(const struct yonder_op *op)
{
	bool stores = op->opcode != YONDER_OP_GET && op->opcode != YONDER_OP_DELETE;

	switch (-op->status) {
	case 0:
		return 1;
	case ENOENT:
	case EEXIST:
	case ESTALE:
	case ECANCELED:
		return 0;
	case EINVAL:
	case E2BIG:
		/* A key that cannot be stored is absent. */
		if (!stores && (!op->key_len || op->key_len > YONDER_KEY_MAX))
			return 0;
		break;
	}
	raise_error(yonder_op_status(op));
	return -1;
}

PyObject *op_result(const struct yonder_op *op)
{
	int done = op_outcome(op);

	if (done < 0)
		return NULL;
	if (op->opcode != YONDER_OP_GET)
		return PyBool_FromLong(done);
	return done ? PyLong_FromUnsignedLong(op->result_len) : Py_NewRef(Py_None);
}

int ops_submit(PyObject *index, submit_fn *submit, struct yonder_op *ops, size_t nr)
{
	PyThreadState *thread;
	int fd, err, hits = 0;

	/* Handing the GIL to another thread would take far longer than a hit does. */
	if (nr && ops->opcode == YONDER_OP_GET) {
		fd = descriptor_peek(index);
		if (fd < 0)
			return -1;
		hits = yonder_submit_cached(fd, ops, nr);
		if (hits == nr)
			return 0;
	}

	fd = descriptor_enter(index, &thread);
	if (fd < 0)
		return -1;
	err = submit(fd, ops + hits, nr - hits);
	descriptor_leave(index, thread);
	if (err) {
		raise_error(err);
		return -1;
	}
	return 0;
}

static int op_list_grow(struct op_list *list)
{
	size_t capacity = list->capacity ? 2 * list->capacity : CAPACITY_FIRST;
	struct op_owners *owners;
	struct yonder_op *ops;

	ops = reallocarray(list->ops, capacity, sizeof(*ops));
	if (!ops)
		return -1;
	list->ops = ops;
	owners = reallocarray(list->owners, capacity, sizeof(*owners));
	if (!owners)
		return -1;
	list->owners = owners;
	list->capacity = capacity;
	return 0;
}

struct yonder_op *op_list_add(struct op_list *list, enum yonder_opcode opcode, PyObject *key,
			      PyObject *value, PyObject *expected)
{
	struct op_owners owners;
	struct yonder_op op;

	/* This can run Python code, and so other threads, which may change the list. */
	if (op_prepare(&op, &owners, opcode, key, value, expected, AS_VALUE))
		return NULL;
	if (list->nr == list->capacity && op_list_grow(list)) {
		op_release(&owners);
		PyErr_NoMemory();
		return NULL;
	}
	list->owners[list->nr] = owners;
	list->ops[list->nr] = op;
	return &list->ops[list->nr++];
}

void op_list_clear(struct op_list *list)
{
	while (list->nr)
		op_release(&list->owners[--list->nr]);
}

void op_list_free(struct op_list *list)
{
	op_list_clear(list);
	free(list->ops);
	free(list->owners);
}
