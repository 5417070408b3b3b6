// SPDX-License-Identifier: GPL-2.0-only
#include <stdlib.h>

#include "../describe.h"
#include "files.h"
#include "sample.h"

#define BLANKS "\n "

static json_object *find_or_add(json_object *object, const char *name)
{
	if (!member_of(object, name))
		json_add(object, name, json_new());
	return member_of(object, name);
}

static void add_value(json_object *member, const char *name, const char *text)
{
	if (text[strspn(text, "0123456789")] || !strcmp(name, "id"))
		json_add_text(member, name, text);
	else
		json_add_count(member, name, strtoull(text, NULL, 10));
}

/* The first line names the members, and each other has one value of them all. */
static void read_table(json_object *sample, const char *group_name, FILE *file)
{
	json_object *group = find_or_add(sample, group_name), *columns = json_new_array();
	char *line = NULL, *rest, *word;
	size_t size;

	for (bool first = true; getline(&line, &size, file) > 0; first = false) {
		const char *label = strtok_r(line, BLANKS, &rest);

		for (size_t i = 0; label && (word = strtok_r(NULL, BLANKS, &rest)); i++) {
			if (first)
				json_append(columns, json_object_get(find_or_add(group, word)));
			else if (i < json_object_array_length(columns))
				add_value(json_object_array_get_idx(columns, i), label, word);
		}
	}
	json_object_put(columns);
	free(line);
}

/* A line for a member that has come since its table was read is passed over. */
static void read_latency(json_object *sample, FILE *file)
{
	char *line = NULL, *rest, *word;
	size_t size;

	while (getline(&line, &size, file) > 0) {
		const char *group = strtok_r(line, BLANKS, &rest);
		const char *name = group ? strtok_r(NULL, BLANKS, &rest) : NULL;
		const char *total = name ? strtok_r(NULL, BLANKS, &rest) : NULL;
		json_object *member = total ? member_of(member_of(sample, group), name) : NULL;
		json_object *latency;

		if (!member)
			continue;
		add_value(member, "total_ns", total);
		latency = find_or_add(member, "latency");
		while ((word = strtok_r(NULL, BLANKS, &rest))) {
			const char *bound = strsep(&word, ":");

			add_value(latency, bound, word ?: "0");
		}
	}
	free(line);
}

static bool read_tables(json_object *sample, struct phrase *why)
{
	static const char *const names[] = { "servers", "indexes", "regions", "latency" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		FILE *file = file_open("/proc/yonder/%s", names[i]);

		if (!file) {
			snprintf(why->text, sizeof(why->text),
				 "cannot read /proc/yonder/%s: %m; run 'yonder doctor'", names[i]);
			return false;
		}
		if (strcmp(names[i], "latency") != 0)
			read_table(sample, names[i], file);
		else
			read_latency(sample, file);
		fclose(file);
	}
	return true;
}

void copy_member(json_object *to, const char *as, json_object *from, const char *name)
{
	json_object *value;

	if (!json_object_object_get_ex(from, name, &value))
		return;
	if (value)
		json_add(to, as, json_object_get(value));
	else
		json_set_unknown(to, as);
}

static void add_servers(json_object *sample, const struct yonder_server_info *servers, int nr)
{
	for (int i = 0; i < nr; i++) {
		json_object *server = member_of(member_of(sample, "servers"), servers[i].addr);

		if (!server)
			continue;
		json_add_count(server, "up", servers[i].status == YONDER_STATUS_UP);
		if (!servers[i].capacity) {
			json_set_unknown(server, "capacity_bytes");
			json_set_unknown(server, "used_bytes");
			continue;
		}
		json_add_count(server, "capacity_bytes", servers[i].capacity);
		json_add_count(server, "used_bytes", servers[i].capacity - servers[i].free);
	}
}

static void add_objects(json_object *sample, const struct listing *listing)
{
	json_add_count(sample, "objects_complete", listing->complete);
	for (int i = 0; i < listing->nr; i++) {
		const struct yonder_object_info *info = &listing->objects[i];
		bool index = info->kind == YONDER_KIND_INDEX;
		json_object *object, *described = describe_object_info(info);

		object = find_or_add(member_of(sample, index ? "indexes" : "regions"), info->name);
		json_add_count(object, "healthy", info->health == YONDER_HEALTH_OK);
		copy_member(object, "segment_bytes", described, "segment_bytes");
		copy_member(object, "remote_bytes", described, "remote_bytes");
		if (!member_of(object, "size"))
			copy_member(object, "size", described, "size_bytes");
		json_object_put(described);
	}
}

/* A pool in trouble is the one most worth watching, so failing to list it is no error. */
void listing_refresh(struct listing *listing)
{
	bool partial = true;

	free(listing->objects);
	*listing = (struct listing){};
	listing->nr = yonder_object_list(0, &listing->objects, &partial);
	if (listing->nr < 0)
		*listing = (struct listing){};
	else
		listing->complete = !partial;
}

static uint64_t read_number(const char *path)
{
	return strtoull(file_line("%s", path).text, NULL, 10);
}

json_object *sample_take(const struct listing *listing, struct phrase *why)
{
	struct yonder_server_info *servers;
	int nr = yonder_server_list(&servers);
	json_object *sample;

	if (nr < 0) {
		snprintf(why->text, sizeof(why->text), "%s", yonder_error());
		return NULL;
	}
	sample = json_new();
	json_add_count(sample, "cache_bytes", read_number("/sys/kernel/yonder/cache_bytes"));
	json_add_count(sample, "cache_limit_bytes",
		       read_number("/sys/module/yonder/parameters/cache_mb") << 20);
	if (read_tables(sample, why)) {
		add_servers(sample, servers, nr);
		add_objects(sample, listing);
	} else {
		json_object_put(sample);
		sample = NULL;
	}
	free(servers);
	return sample;
}
