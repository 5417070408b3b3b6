// SPDX-License-Identifier: MIT
/* Gathering operations on an index, to submit them together. */

#include "native.h"

struct batch {
	PyObject base;
	struct op_list list;
};

/* @signature has the key, any expected value, any value or buffer, and last "linked". */
static PyObject *batch_add(PyObject *self, enum yonder_opcode opcode,
			   const struct signature *signature, PyObject *const *args,
			   Py_ssize_t nargs, PyObject *keywords)
{
	int nr = signature->required, linked;
	PyObject *arg[PARAMETERS_MAX];
	struct yonder_op *op;

	if (unpack_arguments(signature, args, nargs, keywords, arg))
		return NULL;
	linked = arg[nr] ? PyObject_IsTrue(arg[nr]) : 0;
	if (linked < 0)
		return NULL;
	op = op_list_add(&((struct batch *)self)->list, opcode, arg[0], nr > 1 ? arg[nr - 1] : NULL,
			 opcode == YONDER_OP_CAS ? arg[1] : NULL);
	if (!op)
		return NULL;
	if (linked)
		op->flags |= YONDER_OP_LINKED;
	return Py_NewRef(Py_None);
}

static PyObject *batch_put(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
			   PyObject *keywords)
{
	static const struct signature signature = { "put", 2, 2, { "key", "value", "linked" } };

	return batch_add(self, YONDER_OP_PUT, &signature, args, nargs, keywords);
}

static PyObject *batch_insert(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
			      PyObject *keywords)
{
	static const struct signature signature = { "insert", 2, 2, { "key", "value", "linked" } };

	return batch_add(self, YONDER_OP_INSERT, &signature, args, nargs, keywords);
}

static PyObject *batch_replace(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
			       PyObject *keywords)
{
	static const struct signature signature = { "replace", 2, 2, { "key", "value", "linked" } };

	return batch_add(self, YONDER_OP_REPLACE, &signature, args, nargs, keywords);
}

static PyObject *batch_compare_and_swap(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
					PyObject *keywords)
{
	static const struct signature signature = {
		"compare_and_swap", 3, 3, { "key", "expected", "value", "linked" }
	};

	return batch_add(self, YONDER_OP_CAS, &signature, args, nargs, keywords);
}

static PyObject *batch_delete(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
			      PyObject *keywords)
{
	static const struct signature signature = { "delete", 1, 1, { "key", "linked" } };

	return batch_add(self, YONDER_OP_DELETE, &signature, args, nargs, keywords);
}

static PyObject *batch_get_into(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
				PyObject *keywords)
{
	static const struct signature signature = {
		"get_into", 2, 2, { "key", "buffer", "linked" }
	};

	return batch_add(self, YONDER_OP_GET, &signature, args, nargs, keywords);
}

static struct op_list batch_take(PyObject *self)
{
	struct batch *batch = (struct batch *)self;
	struct op_list list = batch->list;

	batch->list = (struct op_list){};
	return list;
}

static PyObject *results_of(const struct op_list *list)
{
	PyObject *results = PyList_New(list->nr);

	for (size_t i = 0; results && i < list->nr; i++) {
		PyObject *result = result_or_error(op_result(&list->ops[i]));

		if (result)
			PyList_SetItem(results, i, result);
		else
			Py_CLEAR(results);
	}
	return results;
}

/* What other threads add meanwhile is left for the next time. */
static PyObject *batch_submit(PyObject *self, PyObject *args)
{
	PyObject *index, *results = NULL;
	struct op_list list;

	if (!PyArg_ParseTuple(args, "O!", index_type, &index))
		return NULL;
	list = batch_take(self);
	if (!ops_submit(index, yonder_submit, list.ops, list.nr))
		results = results_of(&list);
	op_list_free(&list);
	return results;
}

static PyObject *batch_pending(PyObject *self, void *unused)
{
	return PyLong_FromSize_t(((struct batch *)self)->list.nr);
}

static int batch_traverse(PyObject *self, visitproc visit, void *arg)
{
	const struct op_list *list = &((struct batch *)self)->list;

	Py_VISIT(Py_TYPE(self));
	for (size_t i = 0; i < list->nr; i++) {
		Py_VISIT(list->owners[i].key);
		Py_VISIT(list->owners[i].value);
		Py_VISIT(list->owners[i].aux);
	}
	return 0;
}

static int batch_clear(PyObject *self)
{
	struct op_list list = batch_take(self);

	op_list_free(&list);
	return 0;
}

static void batch_dealloc(PyObject *self)
{
	PyObject_GC_UnTrack(self);
	batch_clear(self);
	free_instance(self);
}

static PyMethodDef batch_methods[] = {
	{ "put", METHOD(batch_put), METH_FASTCALL | METH_KEYWORDS,
	  "put($self, /, key, value, *, linked=False)\n--\n\n"
	  "Store the value." },
	{ "insert", METHOD(batch_insert), METH_FASTCALL | METH_KEYWORDS,
	  "insert($self, /, key, value, *, linked=False)\n--\n\n"
	  "Store the value if the key is absent." },
	{ "replace", METHOD(batch_replace), METH_FASTCALL | METH_KEYWORDS,
	  "replace($self, /, key, value, *, linked=False)\n--\n\n"
	  "Store the value if the key is present." },
	{ "compare_and_swap", METHOD(batch_compare_and_swap), METH_FASTCALL | METH_KEYWORDS,
	  "compare_and_swap($self, /, key, expected, value, *, linked=False)\n--\n\n"
	  "Store the value if the key holds the expected one." },
	{ "delete", METHOD(batch_delete), METH_FASTCALL | METH_KEYWORDS,
	  "delete($self, /, key, *, linked=False)\n--\n\n"
	  "Remove the key if it is present." },
	{ "get_into", METHOD(batch_get_into), METH_FASTCALL | METH_KEYWORDS,
	  "get_into($self, /, key, buffer, *, linked=False)\n--\n\n"
	  "Copy the key's value to the buffer. The result is its length, or None." },
	{ "_submit", batch_submit, METH_VARARGS, "_submit($self, index, /)\n--\n\n" },
	{}
};

static PyGetSetDef batch_attributes[] = {
	{ "_pending", batch_pending },
	{}
};

static PyType_Slot batch_slots[] = {
	{ Py_tp_dealloc, batch_dealloc },
	{ Py_tp_traverse, batch_traverse },
	{ Py_tp_clear, batch_clear },
	{ Py_tp_methods, batch_methods },
	{ Py_tp_getset, batch_attributes },
	{}
};

PyType_Spec batch_spec = {
	.name = "yonder._native.Batch",
	.basicsize = sizeof(struct batch),
	.flags = Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_IMMUTABLETYPE,
	.slots = batch_slots,
};
