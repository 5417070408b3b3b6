// SPDX-License-Identifier: MIT
/* The calls that take no descriptor. Those that describe something give tuples of its fields. */

#include "native.h"

static PyObject *index_create(PyObject *module, PyObject *args)
{
	const char *name, *on;
	mode_t mode;
	int policy;

	if (!PyArg_ParseTuple(args, "O&O&iO&", to_string, &name, to_optional_string, &on, &policy,
			      to_mode, &mode))
		return NULL;
	return none_or_error(without_gil(yonder_index_create_mode(name, on, policy, mode)));
}

static PyObject *region_create(PyObject *module, PyObject *args)
{
	const char *name, *on, *apart_from;
	unsigned int flags;
	uint64_t size;
	mode_t mode;
	int err;

	if (!PyArg_ParseTuple(args, "O&O&O&O&IO&", to_string, &name, to_u64, &size,
			      to_optional_string, &on, to_optional_string, &apart_from, &flags,
			      to_mode, &mode))
		return NULL;
	err = without_gil(yonder_region_create_mode(name, size, on, apart_from, flags, mode));
	return none_or_error(err);
}

static PyObject *resize(PyObject *args, int (*call)(const char *name, uint64_t size))
{
	const char *name;
	uint64_t size;

	if (!PyArg_ParseTuple(args, "O&O&", to_string, &name, to_u64, &size))
		return NULL;
	return none_or_error(without_gil(call(name, size)));
}

static PyObject *region_grow(PyObject *module, PyObject *args)
{
	return resize(args, yonder_region_resize);
}

static PyObject *region_shrink(PyObject *module, PyObject *args)
{
	return resize(args, yonder_region_shrink);
}

static PyObject *object_drop(PyObject *module, PyObject *args)
{
	unsigned int kind;
	const char *name;

	if (!PyArg_ParseTuple(args, "O&I", to_string, &name, &kind))
		return NULL;
	return none_or_error(without_gil(yonder_object_drop(name, kind)));
}

/* Consumes the @nr @entries of a listing. A negative @nr is its error. */
static PyObject *list_of(int nr, void *entries, size_t size, PyObject *(*describe)(const void *))
{
	PyObject *list;

	if (nr < 0)
		return raise_error(nr);
	list = PyList_New(0);
	for (int i = 0; list && i < nr; i++) {
		PyObject *fields = describe((char *)entries + i * size);

		if (!fields || PyList_Append(list, fields))
			Py_CLEAR(list);
		Py_XDECREF(fields);
	}
	free(entries);
	return list;
}

static PyObject *describe_object(const void *entry)
{
	const struct yonder_object_info *info = entry;

	return Py_BuildValue("(sIIsIIIIIKKK)", info->name, info->kind, info->health, info->home,
			     info->flags, info->uid, info->gid, info->mode, info->lease_policy,
			     info->size, info->segment_bytes, info->remote_bytes);
}

static PyObject *object_list(PyObject *module, PyObject *args)
{
	struct yonder_object_info *objects = NULL;
	int may_be_partial, nr;
	unsigned int kind;
	bool partial;

	if (!PyArg_ParseTuple(args, "Ip", &kind, &may_be_partial))
		return NULL;
	nr = without_gil(yonder_object_list(kind, &objects, may_be_partial ? &partial : NULL));
	return list_of(nr, objects, sizeof(*objects), describe_object);
}

static PyObject *object_stat(PyObject *module, PyObject *object)
{
	struct yonder_object_info info;
	const char *name;
	int err;

	if (!to_string(object, &name))
		return NULL;
	err = without_gil(yonder_object_stat(name, 0, &info));
	return err ? raise_error(err) : describe_object(&info);
}

static PyObject *describe_server(const void *entry)
{
	const struct yonder_server_info *info = entry;

	return Py_BuildValue("(sNKKN)", info->addr,
			     PyBool_FromLong(info->status == YONDER_STATUS_UP), info->capacity,
			     info->free, PyUnicode_FromFormat("%s", info->error));
}

static PyObject *server_list(PyObject *module, PyObject *unused)
{
	struct yonder_server_info *servers = NULL;
	int nr = without_gil(yonder_server_list(&servers));

	return list_of(nr, servers, sizeof(*servers), describe_server);
}

PyMethodDef pool_functions[] = {
	{ "index_create", index_create, METH_VARARGS,
	  "index_create(name, on, leases, mode, /)\n--\n\n" },
	{ "region_create", region_create, METH_VARARGS,
	  "region_create(name, size, on, apart_from, flags, mode, /)\n--\n\n" },
	{ "region_grow", region_grow, METH_VARARGS, "region_grow(name, size, /)\n--\n\n" },
	{ "region_shrink", region_shrink, METH_VARARGS, "region_shrink(name, size, /)\n--\n\n" },
	{ "object_drop", object_drop, METH_VARARGS, "object_drop(name, kind, /)\n--\n\n" },
	{ "object_list", object_list, METH_VARARGS, "object_list(kind, partial, /)\n--\n\n" },
	{ "object_stat", object_stat, METH_O, "object_stat(name, /)\n--\n\n" },
	{ "server_list", server_list, METH_NOARGS, "server_list()\n--\n\n" },
	{}
};
