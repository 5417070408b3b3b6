// SPDX-License-Identifier: MIT
/*
 * Getting values whose length is not known.
 *
 * A value that outgrows its buffer takes a second lookup. Unused room costs little, as its pages
 * are never touched, but the module runs only so many bytes of buffers at once. So a lone get has
 * room for any value, and a batch's gets share that much, or have what recent values suggest.
 */

#include "native.h"

#include <sys/param.h>

#define ROOM_MIN	4096
#define ROOM_MAX	(1 << 20)

/* The most that get_values() submits at once. */
#define CHUNK_KEYS	1024
#define CHUNK_ROOM	(CHUNK_KEYS * ROOM_MIN)

/* Between two gets' room, so that short values do not all fall in one set of the CPU's cache. */
#define GAP		64
#define BUFFER_SIZE	(CHUNK_ROOM + CHUNK_KEYS * GAP)

#define SPARES_MAX	16

static char *spare_buffers[SPARES_MAX];
static unsigned int nr_spare_buffers;

static char *buffer_get(void)
{
	char *buffer = nr_spare_buffers ? spare_buffers[--nr_spare_buffers] : malloc(BUFFER_SIZE);

	if (!buffer)
		PyErr_NoMemory();
	return buffer;
}

static void buffer_put(char *buffer)
{
	if (nr_spare_buffers < SPARES_MAX)
		spare_buffers[nr_spare_buffers++] = buffer;
	else
		free(buffer);
}

static PyObject *value_of(const struct yonder_op *get)
{
	if (!get->status)
		return PyBytes_FromStringAndSize((char *)(uintptr_t)get->value, get->result_len);
	return op_outcome(get) < 0 ? NULL : Py_NewRef(Py_None);
}

/* Gives @get, which has ended with ERANGE, the room that it needs, in new bytes. */
static PyObject *make_room(struct yonder_op *get)
{
	PyObject *room = PyBytes_FromStringAndSize(NULL, get->result_len);

	if (room) {
		get->value = (uintptr_t)PyBytes_AsString(room);
		get->value_len = get->result_len;
	}
	return room;
}

/* The value for a get that has run with the bytes @room, unless that is NULL, as its buffer. */
static PyObject *value_in(const struct yonder_op *get, PyObject *room)
{
	if (room && !get->status && get->result_len == get->value_len)
		return Py_NewRef(room);
	return value_of(get);
}

/* Runs @ops, of which the first is a get with no buffer yet, and any others are linked to it. */
static PyObject *fetch(PyObject *index, struct yonder_op *ops, size_t nr, size_t first_room)
{
	PyObject *value = NULL, *room = NULL;
	char *buffer = buffer_get();

	if (!buffer)
		return NULL;
	ops->value = (uintptr_t)buffer;
	ops->value_len = first_room;
	while (!ops_submit(index, yonder_submit, ops, nr)) {
		if (ops->status != -ERANGE) {
			value = value_in(ops, room);
			break;
		}
		Py_XDECREF(room);
		room = make_room(ops);
		if (!room)
			break;
	}
	Py_XDECREF(room);
	buffer_put(buffer);
	return value;
}

PyObject *get_value(PyObject *index, PyObject *key)
{
	struct yonder_op get;
	struct bytes bytes;
	PyObject *value;

	if (bytes_get(&bytes, key, AS_KEY))
		return NULL;
	yonder_prep_get(&get, bytes.data, bytes.len, NULL, 0);
	value = fetch(index, &get, 1, ROOM_MAX);
	bytes_put(&bytes);
	return value;
}

/* Of those who race for a key, only the one whose delete succeeds gets a value. */
PyObject *pop_value(PyObject *index, PyObject *key)
{
	struct yonder_op ops[2];
	struct bytes bytes;
	PyObject *value;
	int deleted;

	if (bytes_get(&bytes, key, AS_KEY))
		return NULL;
	yonder_prep_get(&ops[0], bytes.data, bytes.len, NULL, 0);
	yonder_prep_delete(&ops[1], bytes.data, bytes.len);
	ops[1].flags = YONDER_OP_LINKED;
	/* The module faults in all of a buffer that something is linked to. */
	value = fetch(index, ops, 2, ROOM_MIN);
	bytes_put(&bytes);
	if (!value)
		return NULL;

	deleted = op_outcome(&ops[1]);
	if (deleted > 0)
		return value;
	Py_DECREF(value);
	return deleted < 0 ? NULL : Py_NewRef(Py_None);
}

/* Gets that are submitted together. */
struct chunk {
	struct op_list gets;
	char *buffer;
	PyObject *values;	/* a list, with a place for each get */
	size_t bytes;		/* in the values so far */
	/*
	 * The first @nr_pending of the gets have yet to run. After the first round they are
	 * those that need more room, and their places in @values hold that room.
	 */
	size_t nr_pending;
	uint16_t place[CHUNK_KEYS];
};

static size_t least_room(const struct index *index)
{
	return MIN(MAX(2 * index->mean_value_len, ROOM_MIN), ROOM_MAX);
}

static int chunk_gather(struct chunk *chunk, PyObject *keys, size_t most)
{
	while (chunk->gets.nr < most) {
		PyObject *key = PyIter_Next(keys);
		bool added;

		if (!key)
			return PyErr_Occurred() ? -1 : 0;
		added = op_list_add(&chunk->gets, YONDER_OP_GET, key, NULL, NULL);
		Py_DECREF(key);
		if (!added)
			return -1;
	}
	return 0;
}

static void chunk_share_buffer(struct chunk *chunk, size_t least)
{
	size_t nr = chunk->gets.nr, room = MAX(least, ROOM_MAX / nr);

	for (size_t i = 0; i < nr; i++) {
		chunk->gets.ops[i].value = (uintptr_t)(chunk->buffer + i * (room + GAP));
		chunk->gets.ops[i].value_len = room;
		chunk->place[i] = i;
	}
	chunk->nr_pending = nr;
}

static int chunk_collect(struct chunk *chunk, bool first_round)
{
	size_t nr = chunk->nr_pending;

	chunk->nr_pending = 0;
	for (size_t i = 0; i < nr; i++) {
		struct yonder_op *get = &chunk->gets.ops[i];
		uint16_t place = chunk->place[i];
		PyObject *item;

		if (get->status == -ERANGE) {
			item = make_room(get);
			chunk->place[chunk->nr_pending] = place;
			chunk->gets.ops[chunk->nr_pending++] = *get;
		} else {
			item = first_round ? value_of(get) :
					     value_in(get, PyList_GetItem(chunk->values, place));
			chunk->bytes += get->result_len;
		}
		if (!item)
			return -1;
		PyList_SetItem(chunk->values, place, item);
	}
	return 0;
}

/* Returns a list of the values of the gets that have been gathered. */
static PyObject *chunk_run(struct chunk *chunk, PyObject *index, size_t least)
{
	bool first_round = true;

	if (!chunk->gets.nr)
		return PyList_New(0);
	chunk->values = PyList_New(chunk->gets.nr);
	if (!chunk->values)
		return NULL;
	/* Other threads must not find the list, through the collector, while it has holes. */
	PyObject_GC_UnTrack(chunk->values);
	chunk->bytes = 0;
	chunk_share_buffer(chunk, least);
	for (; chunk->nr_pending; first_round = false) {
		if (ops_submit(index, yonder_submit, chunk->gets.ops, chunk->nr_pending) ||
		    chunk_collect(chunk, first_round)) {
			Py_DECREF(chunk->values);
			return NULL;
		}
	}
	PyObject_GC_Track(chunk->values);
	((struct index *)index)->mean_value_len = chunk->bytes / chunk->gets.nr;
	return chunk->values;
}

/* Returns the next values, and sets @more unless @keys has ended. */
static PyObject *chunk_next(struct chunk *chunk, PyObject *index, PyObject *keys, bool *more)
{
	size_t least = least_room((struct index *)index), most = CHUNK_ROOM / least;

	op_list_clear(&chunk->gets);
	if (chunk_gather(chunk, keys, most))
		return NULL;
	*more = chunk->gets.nr == most;
	return chunk_run(chunk, index, least);
}

PyObject *get_values(PyObject *index, PyObject *keys)
{
	PyObject *iterator, *values = NULL;
	struct chunk chunk;
	bool more;

	iterator = PyObject_GetIter(keys);
	if (!iterator)
		return NULL;
	chunk.gets = (struct op_list){};
	chunk.buffer = buffer_get();
	if (!chunk.buffer)
		goto out;

	values = chunk_next(&chunk, index, iterator, &more);
	while (values && more) {
		PyObject *next = NULL;

		if (!PyErr_CheckSignals())
			next = chunk_next(&chunk, index, iterator, &more);
		if (!next || PyList_SetSlice(values, PY_SSIZE_T_MAX, PY_SSIZE_T_MAX, next))
			Py_CLEAR(values);
		Py_XDECREF(next);
	}
	op_list_free(&chunk.gets);
	buffer_put(chunk.buffer);
out:
	Py_DECREF(iterator);
	return values;
}
