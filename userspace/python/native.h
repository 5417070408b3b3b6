/* SPDX-License-Identifier: MIT */
/*
 * yonder._native: the part of the Python package that calls libyonder, and all that is done
 * once for each key. The modules in yonder/ derive the public classes from its types.
 *
 * Unless a comment says otherwise, a function needs the GIL, and fails as Python's own do: it
 * sets an exception, and returns NULL or -1. The GIL also guards every field and global.
 */
#ifndef _YONDER_PYTHON_NATIVE_H
#define _YONDER_PYTHON_NATIVE_H

/* The stable ABI of Python 3.11, which is the first to have buffers. */
#define Py_LIMITED_API	0x030b0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <yonder.h>

/* For a PyMethodDef whose flags give its function another type. */
#define METHOD(function)	((PyCFunction)(void (*)(void))(function))

/* Lets other threads run during a call of libyonder, and gives its result. */
#define without_gil(call) ({				\
	PyThreadState *thread_ = PyEval_SaveThread();	\
	int result_ = (call);				\
							\
	PyEval_RestoreThread(thread_);			\
	result_;					\
})

/* convert.c: arguments, results and errors */

/* Raises OSError for @err, which libyonder has just returned to this thread. Returns NULL. */
PyObject *raise_error(int err);

/* None, or OSError if @err is negative. */
PyObject *none_or_error(int err);

/* @result or, if that is NULL because an OSError has been raised, that error as a value. */
PyObject *result_or_error(PyObject *result);

/* Bytes that stay in place for as long as the reference to @owner is kept. */
struct bytes {
	PyObject *owner;
	char *data;
	Py_ssize_t len;
};

enum bytes_use {
	AS_KEY,			/* a copy, if the object could change */
	AS_VALUE,		/* likewise */
	AS_VALUE_IN_PLACE,	/* for a call that ends before its caller can change the object */
	AS_SOURCE,		/* the object's own memory, which is contiguous */
	AS_TARGET,		/* the same, and writable */
};

int bytes_from_buffer(struct bytes *bytes, PyObject *object, enum bytes_use use);

/* On failure, @bytes->owner is NULL. */
static inline int bytes_get(struct bytes *bytes, PyObject *object, enum bytes_use use)
{
	if (!PyBytes_CheckExact(object) || use == AS_TARGET)
		return bytes_from_buffer(bytes, object, use);
	bytes->owner = Py_NewRef(object);
	return PyBytes_AsStringAndSize(object, &bytes->data, &bytes->len);
}

static inline void bytes_put(struct bytes *bytes)
{
	Py_XDECREF(bytes->owner);
}

/* For a METH_VARARGS | METH_KEYWORDS method. Python's prototype lacks the const. */
#define parse_arguments(args, keywords, format, names, ...) \
	PyArg_ParseTupleAndKeywords(args, keywords, format, (char **)(names), __VA_ARGS__)

/* Converters for the format "O&". Each returns 1, or 0 with an exception. */
int to_string(PyObject *object, void *string);
int to_optional_string(PyObject *object, void *string);
int to_u64(PyObject *object, void *number);
int to_word(PyObject *object, void *number);
int to_mode(PyObject *object, void *mode);

#define PARAMETERS_MAX	4

/* The first @required parameters must be given. Those past @positional only go by name. */
struct signature {
	const char *function;
	int required;
	int positional;
	const char *names[PARAMETERS_MAX + 1];
};

/* Sorts the arguments of a METH_FASTCALL | METH_KEYWORDS method. Those left out are NULL. */
int unpack_arguments(const struct signature *signature, PyObject *const *args, Py_ssize_t nargs,
		     PyObject *keywords, PyObject *sorted[PARAMETERS_MAX]);

/* The end of a tp_dealloc. */
void free_instance(PyObject *self);

/* descriptor.c: an open index or region */

struct descriptor {
	PyObject base;
	int fd;				/* negative until it is open, and from close() on */
	bool was_opened;
	unsigned long fork_depth;	/* of the process that last used @users */
	pthread_rwlock_t users;		/* read-locked by each call that is using @fd */
};

extern PyType_Spec descriptor_spec;

int descriptor_setup(void);

/* Returns the file descriptor, which is valid only until the GIL is released. */
int descriptor_peek(PyObject *self);

/*
 * Returns the file descriptor, and holds close() off until descriptor_put(). No Python code may
 * run in between. descriptor_put() needs no GIL.
 */
int descriptor_get(PyObject *self);
void descriptor_put(PyObject *self);

/* The same pair, with the GIL released from one to the other. */
int descriptor_enter(PyObject *self, PyThreadState **thread);
void descriptor_leave(PyObject *self, PyThreadState *thread);

/* ops.c: operations on an index, with the objects that they point into */

struct op_owners {
	PyObject *key;
	PyObject *value;
	PyObject *aux;
};

/* All zeros is an empty list. */
struct op_list {
	struct yonder_op *ops;
	struct op_owners *owners;
	size_t nr;
	size_t capacity;
};

/* @value and @expected may be NULL. For a get, @value is the buffer to fill. */
int op_prepare(struct yonder_op *op, struct op_owners *owners, enum yonder_opcode opcode,
	       PyObject *key, PyObject *value, PyObject *expected, enum bytes_use value_use);
void op_release(struct op_owners *owners);

/* Returns 1 if @op succeeded, or 0 if a condition kept it from that. Any other error raises. */
int op_outcome(const struct yonder_op *op);

/* What Python gets for @op: a bool for a write, and for a get its length or None. */
PyObject *op_result(const struct yonder_op *op);

typedef int submit_fn(int fd, struct yonder_op *ops, size_t nr);
int ops_submit(PyObject *index, submit_fn *submit, struct yonder_op *ops, size_t nr);

/* Like op_prepare(). Returns the new last operation, which is valid until another is added. */
struct yonder_op *op_list_add(struct op_list *list, enum yonder_opcode opcode, PyObject *key,
			      PyObject *value, PyObject *expected);
void op_list_clear(struct op_list *list);
void op_list_free(struct op_list *list);

/* get.c: values of unknown length. These return None for an absent key. */

struct index {
	struct descriptor base;
	size_t mean_value_len;		/* in the last batch of gets */
};

PyObject *get_value(PyObject *index, PyObject *key);
PyObject *pop_value(PyObject *index, PyObject *key);
PyObject *get_values(PyObject *index, PyObject *keys);

/* put.c: methods that store the pairs of an iterable */

PyObject *put_pairs(PyObject *index, PyObject *pairs);
PyObject *load_pairs(PyObject *index, PyObject *pairs);

/* range.c: methods that take a range of keys */

extern PyType_Spec scan_spec;
extern PyTypeObject *scan_type;

PyObject *range_scan(PyObject *index, PyObject *args, PyObject *keywords);
PyObject *range_keys(PyObject *index, PyObject *reverse);
PyObject *range_count(PyObject *index, PyObject *args, PyObject *keywords);
PyObject *range_lease(PyObject *index, PyObject *args, PyObject *keywords);

/* index.c, batch.c, region.c and pool.c */

extern PyType_Spec index_spec, batch_spec, region_spec;
extern PyTypeObject *index_type, *region_type;
extern PyMethodDef pool_functions[];

#endif /* _YONDER_PYTHON_NATIVE_H */
