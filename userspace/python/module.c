// SPDX-License-Identifier: MIT
/* The module yonder._native. yonder/_native.pyi declares what it has. */

#include "native.h"

#define CONSTANT(name)	{ #name, YONDER_##name }

static const struct {
	const char *name;
	long value;
} constants[] = {
	CONSTANT(OPEN_WRITE),
	CONSTANT(OPEN_WRITE_BACK),
	CONSTANT(OPEN_SHARED),
	CONSTANT(CREATE_SWAP),
	CONSTANT(IO_READ),
	CONSTANT(IO_WRITE),
	CONSTANT(IO_CAS),
	CONSTANT(IO_ADD),
	CONSTANT(OBJECT_PINNED),
	CONSTANT(OBJECT_SWAP),
	CONSTANT(OBJECT_NO_ATTRS),
	CONSTANT(OBJECT_NO_USAGE),
	{}
};

static PyObject *version(PyObject *module, PyObject *unused)
{
	return PyUnicode_FromString(yonder_library_version());
}

static PyObject *as_bytes(PyObject *object, enum bytes_use use)
{
	struct bytes bytes;
	PyObject *copy;

	if (bytes_get(&bytes, object, use))
		return NULL;
	if (PyBytes_CheckExact(bytes.owner))
		return bytes.owner;
	copy = PyBytes_FromStringAndSize(bytes.data, bytes.len);
	bytes_put(&bytes);
	return copy;
}

static PyObject *key_bytes(PyObject *module, PyObject *key)
{
	return as_bytes(key, AS_KEY);
}

static PyObject *value_bytes(PyObject *module, PyObject *value)
{
	return as_bytes(value, AS_VALUE);
}

static PyMethodDef functions[] = {
	{ "version", version, METH_NOARGS, "version()\n--\n\nThe version of libyonder." },
	{ "key_bytes", key_bytes, METH_O, "key_bytes(key, /)\n--\n\n" },
	{ "value_bytes", value_bytes, METH_O, "value_bytes(value, /)\n--\n\n" },
	{}
};

static PyModuleDef definition = {
	.m_base = PyModuleDef_HEAD_INIT,
	.m_name = "yonder._native",
	.m_size = -1,
	.m_methods = functions,
};

/* The reference that @type gets lasts as long as the process. */
static int add_type(PyObject *module, PyType_Spec *spec, PyTypeObject *base, PyTypeObject **type)
{
	*type = (PyTypeObject *)PyType_FromSpecWithBases(spec, (PyObject *)base);
	return *type ? PyModule_AddType(module, *type) : -1;
}

static int fill_module(PyObject *module)
{
	static PyTypeObject *descriptor_type, *batch_type;

	if (descriptor_setup() || PyModule_AddFunctions(module, pool_functions) ||
	    add_type(module, &descriptor_spec, NULL, &descriptor_type) ||
	    add_type(module, &index_spec, descriptor_type, &index_type) ||
	    add_type(module, &region_spec, descriptor_type, &region_type) ||
	    add_type(module, &batch_spec, NULL, &batch_type) ||
	    add_type(module, &scan_spec, NULL, &scan_type))
		return -1;
	for (int i = 0; constants[i].name; i++)
		if (PyModule_AddIntConstant(module, constants[i].name, constants[i].value))
			return -1;
	return 0;
}

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void)
{
	PyObject *module = PyModule_Create(&definition);

	if (module && fill_module(module))
		Py_CLEAR(module);
	return module;
}
