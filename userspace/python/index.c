// SPDX-License-Identifier: MIT
/* An index's type, and its operations on one key. */

#include "native.h"

PyTypeObject *index_type;

static int run_one(PyObject *self, struct yonder_op *op, enum yonder_opcode opcode, PyObject *key,
		   PyObject *value, PyObject *expected)
{
	struct op_owners owners;
	int err;

	if (op_prepare(op, &owners, opcode, key, value, expected, AS_VALUE_IN_PLACE))
		return -1;
	err = ops_submit(self, yonder_submit, op, 1);
	op_release(&owners);
	return err;
}

static PyObject *raise_absent(PyObject *key)
{
	PyErr_SetObject(PyExc_KeyError, key);
	return NULL;
}

/* Consumes @value, which is None for an absent key. With no @fallback, that is a KeyError. */
static PyObject *value_or(PyObject *value, PyObject *key, PyObject *fallback)
{
	if (value != Py_None)
		return value;
	Py_DECREF(value);
	return fallback ? Py_NewRef(fallback) : raise_absent(key);
}

static PyObject *index_subscript(PyObject *self, PyObject *key)
{
	return value_or(get_value(self, key), key, NULL);
}

/* A NULL @value deletes. */
static int index_assign(PyObject *self, PyObject *key, PyObject *value)
{
	struct yonder_op op;
	int done;

	if (run_one(self, &op, value ? YONDER_OP_PUT : YONDER_OP_DELETE, key, value, NULL))
		return -1;
	done = op_outcome(&op);
	if (!done)
		raise_absent(key);
	return done > 0 ? 0 : -1;
}

/* A get with no room reads the key's bucket, but never a value that is stored apart. */
static int index_contains(PyObject *self, PyObject *key)
{
	struct yonder_op op;

	if (run_one(self, &op, YONDER_OP_GET, key, NULL, NULL))
		return -1;
	return op.status == -ERANGE ? 1 : op_outcome(&op);
}

static PyObject *index_get(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
			   PyObject *keywords)
{
	static const struct signature signature = { "get", 1, 2, { "key", "default" } };
	PyObject *arg[PARAMETERS_MAX];

	if (unpack_arguments(&signature, args, nargs, keywords, arg))
		return NULL;
	return value_or(get_value(self, arg[0]), arg[0], arg[1] ? arg[1] : Py_None);
}

static PyObject *index_pop(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
			   PyObject *keywords)
{
	static const struct signature signature = { "pop", 1, 2, { "key", "default" } };
	PyObject *arg[PARAMETERS_MAX];

	if (unpack_arguments(&signature, args, nargs, keywords, arg))
		return NULL;
	return value_or(pop_value(self, arg[0]), arg[0], arg[1]);
}

/* @signature has the key, then any expected value, and then the value or the buffer. */
static PyObject *call_one(PyObject *self, enum yonder_opcode opcode,
			  const struct signature *signature, PyObject *const *args,
			  Py_ssize_t nargs, PyObject *keywords)
{
	PyObject *arg[PARAMETERS_MAX];
	struct yonder_op op;

	if (unpack_arguments(signature, args, nargs, keywords, arg) ||
	    run_one(self, &op, opcode, arg[0], arg[signature->required - 1],
		    opcode == YONDER_OP_CAS ? arg[1] : NULL))
		return NULL;
	return op_result(&op);
}

static PyObject *index_get_into(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
				PyObject *keywords)
{
	static const struct signature signature = { "get_into", 2, 2, { "key", "buffer" } };

	return call_one(self, YONDER_OP_GET, &signature, args, nargs, keywords);
}

static PyObject *index_insert(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
			      PyObject *keywords)
{
	static const struct signature signature = { "insert", 2, 2, { "key", "value" } };

	return call_one(self, YONDER_OP_INSERT, &signature, args, nargs, keywords);
}

static PyObject *index_replace(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
			       PyObject *keywords)
{
	static const struct signature signature = { "replace", 2, 2, { "key", "value" } };

	return call_one(self, YONDER_OP_REPLACE, &signature, args, nargs, keywords);
}

static PyObject *index_compare_and_swap(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
					PyObject *keywords)
{
	static const struct signature signature = {
		"compare_and_swap", 3, 3, { "key", "expected", "value" }
	};

	return call_one(self, YONDER_OP_CAS, &signature, args, nargs, keywords);
}

static PyObject *index_get_many(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
				PyObject *keywords)
{
	static const struct signature signature = { "get_many", 1, 1, { "keys" } };
	PyObject *arg[PARAMETERS_MAX];

	if (unpack_arguments(&signature, args, nargs, keywords, arg))
		return NULL;
	return get_values(self, arg[0]);
}

static PyMethodDef index_methods[] = {
	{ "get", METHOD(index_get), METH_FASTCALL | METH_KEYWORDS,
	  "get($self, /, key, default=None)\n--\n\n"
	  "The key's value, or else the default." },
	{ "get_many", METHOD(index_get_many), METH_FASTCALL | METH_KEYWORDS,
	  "get_many($self, /, keys)\n--\n\n"
	  "The value of each key, or None, fetched in batches." },
	{ "get_into", METHOD(index_get_into), METH_FASTCALL | METH_KEYWORDS,
	  "get_into($self, /, key, buffer)\n--\n\n"
	  "Copy the key's value to the buffer. Return its length, or None if it is absent." },
	{ "pop", METHOD(index_pop), METH_FASTCALL | METH_KEYWORDS,
	  "pop(key[, default])\n\n"
	  "Delete the key and return its value. Of several that race, only one gets it." },
	{ "insert", METHOD(index_insert), METH_FASTCALL | METH_KEYWORDS,
	  "insert($self, /, key, value)\n--\n\n"
	  "Store the value if the key is absent, and return whether it was." },
	{ "replace", METHOD(index_replace), METH_FASTCALL | METH_KEYWORDS,
	  "replace($self, /, key, value)\n--\n\n"
	  "Store the value if the key is present, and return whether it was." },
	{ "compare_and_swap", METHOD(index_compare_and_swap), METH_FASTCALL | METH_KEYWORDS,
	  "compare_and_swap($self, /, key, expected, value)\n--\n\n"
	  "Store the value if the key holds the expected one, and return whether it did." },
	{ "scan", METHOD(range_scan), METH_VARARGS | METH_KEYWORDS,
	  "scan($self, /, start=b'', stop=b'', *, prefix=b'', limit=None, reverse=False,\n"
	  "     keys_only=False)\n--\n\n"
	  "The keys of a range in order, with their values or, for keys_only, with empty ones." },
	{ "count", METHOD(range_count), METH_VARARGS | METH_KEYWORDS,
	  "count($self, /, start=b'', stop=b'', *, prefix=b'')\n--\n\n"
	  "How many keys a range has." },
	{ "lease", METHOD(range_lease), METH_VARARGS | METH_KEYWORDS,
	  "lease($self, /, mode, start=b'', stop=b'', *, prefix=b'')\n--\n\n"
	  "Take a range for this host, or with Lease.NONE give it up." },
	{ "_keys", range_keys, METH_O, "_keys($self, reverse, /)\n--\n\n" },
	{ "_put_pairs", put_pairs, METH_O, "_put_pairs($self, pairs, /)\n--\n\n" },
	{ "_load_pairs", load_pairs, METH_O, "_load_pairs($self, pairs, /)\n--\n\n" },
	{}
};

static PyType_Slot index_slots[] = {
	{ Py_mp_subscript, index_subscript },
	{ Py_mp_ass_subscript, index_assign },
	{ Py_sq_contains, index_contains },
	{ Py_tp_methods, index_methods },
	{}
};

PyType_Spec index_spec = {
	.name = "yonder._native.Index",
	.basicsize = sizeof(struct index),
	.flags = Py_TPFLAGS_BASETYPE | Py_TPFLAGS_IMMUTABLETYPE,
	.slots = index_slots,
};
