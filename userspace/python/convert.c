// SPDX-License-Identifier: MIT
/* Arguments, results and errors, between Python and C. */

#include "native.h"

/* Consumes @message, which is NULL if making it has raised. */
static PyObject *raise_oserror(int number, PyObject *message)
{
	PyObject *error = PyObject_CallFunction(PyExc_OSError, "iN", number, message);

	if (error)
		PyErr_SetObject((PyObject *)Py_TYPE(error), error);
	Py_XDECREF(error);
	return NULL;
}

PyObject *raise_error(int err)
{
	return raise_oserror(-err, PyUnicode_FromFormat("%s", yonder_error()));
}

PyObject *none_or_error(int err)
{
	return err < 0 ? raise_error(err) : Py_NewRef(Py_None);
}

PyObject *result_or_error(PyObject *result)
{
	PyObject *type, *error, *traceback;

	if (result || !PyErr_ExceptionMatches(PyExc_OSError))
		return result;
	PyErr_Fetch(&type, &error, &traceback);
	PyErr_NormalizeException(&type, &error, &traceback);
	Py_DECREF(type);
	Py_XDECREF(traceback);
	return error;
}

static int raise_wrong_type(PyObject *object, const char *wanted)
{
	PyErr_Format(PyExc_TypeError, "%s, not %R", wanted, Py_TYPE(object));
	return -1;
}

/* Whether a buffer's format has objects, or one of ctypes' pointers, in any of its fields. */
static bool format_has_pointers(const char *format)
{
	bool in_name = false;

	for (; format && *format; format++) {
		if (*format == ':')
			in_name = !in_name;
		else if (in_name)
			continue;
		else if (*format == 'Z' && format[1] && strchr("efdg", format[1]))
			format++;	/* a complex number */
		else if (strchr("OPXZz&", *format))
			return true;
	}
	return false;
}

/* numpy's scalars all have a buffer, and that of a date even claims to have a dimension. */
static int refuse_scalar(PyObject *object)
{
	PyObject *ndim;
	int has_dimensions;

	if (PyByteArray_CheckExact(object))
		return 0;
	ndim = PyObject_GetAttrString(object, "ndim");
	if (!ndim) {
		if (!PyErr_ExceptionMatches(PyExc_AttributeError))
			return -1;
		PyErr_Clear();
		return 0;
	}
	has_dimensions = PyObject_IsTrue(ndim);
	Py_DECREF(ndim);
	if (!has_dimensions)
		return raise_wrong_type(object, "a key is a str or bytes-like, and no scalar");
	return has_dimensions < 0 ? -1 : 0;
}

/* Returns 1 if @bytes can point into the memoryview @view, or 0 if they have to be a copy. */
static int point_into(struct bytes *bytes, PyObject *view, enum bytes_use use)
{
	const char *refusal = NULL;
	Py_buffer buffer;
	bool contiguous;

	if (PyObject_GetBuffer(view, &buffer, PyBUF_FULL_RO))
		return -1;
	contiguous = PyBuffer_IsContiguous(&buffer, 'C');
	if (format_has_pointers(buffer.format))
		refusal = "the buffer holds pointers or Python objects, and not their bytes";
	else if (use == AS_TARGET && buffer.readonly)
		refusal = "the buffer is read-only";
	else if ((use == AS_SOURCE || use == AS_TARGET) && !contiguous)
		refusal = "the buffer is not contiguous";
	bytes->data = buffer.buf;
	bytes->len = buffer.len;
	PyBuffer_Release(&buffer);

	if (refusal) {
		PyErr_SetString(PyExc_TypeError, refusal);
		return -1;
	}
	return contiguous && use != AS_KEY && use != AS_VALUE;
}

int bytes_from_buffer(struct bytes *bytes, PyObject *object, enum bytes_use use)
{
	bool needs_memory = use == AS_SOURCE || use == AS_TARGET;
	PyObject *view;
	int in_place;

	bytes->owner = NULL;
	if (!needs_memory && PyUnicode_Check(object)) {
		bytes->data = (char *)PyUnicode_AsUTF8AndSize(object, &bytes->len);
		if (!bytes->data)
			return -1;
		bytes->owner = Py_NewRef(object);
		return 0;
	}
	if (!needs_memory && PyBytes_Check(object)) {
		bytes->owner = Py_NewRef(object);
		return PyBytes_AsStringAndSize(object, &bytes->data, &bytes->len);
	}
	if (!PyObject_CheckBuffer(object))
		return raise_wrong_type(object, needs_memory ? "a buffer is bytes-like" :
					"keys and values are str or bytes-like");
	if (use == AS_KEY && refuse_scalar(object))
		return -1;

	/* A view that nobody else has cannot be released, so the object cannot be resized. */
	view = PyMemoryView_FromObject(object);
	if (!view)
		return -1;
	in_place = point_into(bytes, view, use);
	if (in_place > 0) {
		bytes->owner = view;
		return 0;
	}
	if (!in_place)
		bytes->owner = PyBytes_FromObject(view);
	Py_DECREF(view);
	if (!bytes->owner)
		return -1;
	return PyBytes_AsStringAndSize(bytes->owner, &bytes->data, &bytes->len);
}

/* To a const char *, which lives as long as @object does. */
int to_string(PyObject *object, void *string)
{
	const char *text;
	Py_ssize_t len;

	if (!PyUnicode_Check(object)) {
		raise_wrong_type(object, "a name is a str");
		return 0;
	}
	text = PyUnicode_AsUTF8AndSize(object, &len);
	if (!text)
		return 0;
	if (strlen(text) != len) {
		PyErr_Format(PyExc_ValueError, "%R has a NUL in it", object);
		return 0;
	}
	*(const char **)string = text;
	return 1;
}

/* The same, with NULL for None. */
int to_optional_string(PyObject *object, void *string)
{
	*(const char **)string = NULL;
	return object == Py_None || to_string(object, string);
}

/* @refusal is a format with one %S, for a number that is not from zero to @max. */
static int to_unsigned(PyObject *object, uint64_t *number, uint64_t max, const char *refusal)
{
	PyObject *integer = PyNumber_Index(object);
	bool fits;

	if (!integer)
		return 0;
	*number = PyLong_AsUnsignedLongLong(integer);
	fits = !PyErr_Occurred() && *number <= max;
	if (!fits) {
		PyErr_Clear();
		raise_oserror(EINVAL, PyUnicode_FromFormat(refusal, integer));
	}
	Py_DECREF(integer);
	return fits;
}

int to_u64(PyObject *object, void *number)
{
	return to_unsigned(object, number, UINT64_MAX, "%S is negative, or does not fit 64 bits");
}

/* To a uint64_t, which has a negative number in two's complement. */
int to_word(PyObject *object, void *number)
{
	int overflow;
	long long word = PyLong_AsLongLongAndOverflow(object, &overflow);

	if (overflow)
		return to_unsigned(object, number, UINT64_MAX, "%S does not fit 64 bits");
	*(uint64_t *)number = word;
	return !PyErr_Occurred();
}

int to_mode(PyObject *object, void *mode)
{
	uint64_t number;

	if (!to_unsigned(object, &number, 0777,
			 "a mode is from 0 to 0o777, not %S; write it in octal, as in 0o644"))
		return 0;
	*(mode_t *)mode = number;
	return 1;
}

static int sort_keyword(const struct signature *signature, PyObject *name, PyObject *argument,
			PyObject **sorted)
{
	for (int i = 0; signature->names[i]; i++) {
		if (PyUnicode_CompareWithASCIIString(name, signature->names[i]))
			continue;
		if (sorted[i]) {
			PyErr_Format(PyExc_TypeError, "%s() got %R twice", signature->function,
				     name);
			return -1;
		}
		sorted[i] = argument;
		return 0;
	}
	PyErr_Format(PyExc_TypeError, "%s() has no parameter %R", signature->function, name);
	return -1;
}

int unpack_arguments(const struct signature *signature, PyObject *const *args, Py_ssize_t nargs,
		     PyObject *keywords, PyObject *sorted[PARAMETERS_MAX])
{
	Py_ssize_t nr_keywords = keywords ? PyTuple_Size(keywords) : 0;

	if (nargs > signature->positional) {
		PyErr_Format(PyExc_TypeError, "%s() takes at most %d positional arguments, not %zd",
			     signature->function, signature->positional, nargs);
		return -1;
	}
	for (int i = 0; i < PARAMETERS_MAX; i++)
		sorted[i] = i < nargs ? args[i] : NULL;
	for (Py_ssize_t i = 0; i < nr_keywords; i++)
		if (sort_keyword(signature, PyTuple_GetItem(keywords, i), args[nargs + i], sorted))
			return -1;
	for (int i = nargs; i < signature->required; i++) {
		if (!sorted[i]) {
			PyErr_Format(PyExc_TypeError, "%s() needs the argument '%s'",
				     signature->function, signature->names[i]);
			return -1;
		}
	}
	return 0;
}

void free_instance(PyObject *self)
{
	PyTypeObject *type = Py_TYPE(self);

	((freefunc)PyType_GetSlot(type, Py_tp_free))(self);
	Py_DECREF((PyObject *)type);
}
