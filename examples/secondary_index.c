// SPDX-License-Identifier: MIT
/*
 * A table of people by id, and a secondary index that finds them by age.
 *
 *	"p" id		-> struct person
 *	"a" age id	-> nothing
 *
 * A batch is no transaction, so the writes are linked in an order that is safe
 * to stop anywhere: an entry is made before its row has that age, and removed
 * after. A crash can leave a stale entry, never a missing one, and so readers
 * check each entry against its row. A row has one writer at a time.
 *
 *	yonder index create people && secondary_index people
 */

#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <yonder.h>

struct person {
	uint64_t age;
	char name[24];
};

struct row_key {
	char tag, id[8];
};

struct age_key {
	char tag, age[8], id[8];
};

static int must(int result)
{
	if (result < 0)
		errx(1, "%s", yonder_error());
	return result;
}

static struct row_key row_key(uint64_t id)
{
	struct row_key key = { .tag = 'p' };

	yonder_key_from_u64(key.id, id);
	return key;
}

static struct age_key age_key(uint64_t age, uint64_t id)
{
	struct age_key key = { .tag = 'a' };

	yonder_key_from_u64(key.age, age);
	yonder_key_from_u64(key.id, id);
	return key;
}

static bool load(int fd, uint64_t id, struct person *person)
{
	struct row_key key = row_key(id);
	int err = yonder_get(fd, &key, sizeof(key), person, sizeof(*person), NULL);

	return err != -ENOENT && !must(err);
}

static void store(int fd, uint64_t id, struct person person)
{
	struct age_key entry = age_key(person.age, id), old_entry;
	struct row_key row = row_key(id);
	struct yonder_op ops[3];
	struct person old;
	size_t i, nr = 2;

	yonder_prep_put(&ops[0], &entry, sizeof(entry), NULL, 0);
	yonder_prep_put(&ops[1], &row, sizeof(row), &person, sizeof(person));
	if (load(fd, id, &old) && old.age != person.age) {
		old_entry = age_key(old.age, id);
		yonder_prep_delete(&ops[nr++], &old_entry, sizeof(old_entry));
	}
	for (i = 1; i < nr; i++)
		ops[i].flags |= YONDER_OP_LINKED;

	must(yonder_submit(fd, ops, nr));
	for (i = 0; i < nr; i++)
		must(yonder_op_status(&ops[i]));
}

static void print_aged(int fd, uint64_t youngest, uint64_t oldest)
{
	struct age_key from = age_key(youngest, 0), to = age_key(oldest + 1, 0);
	struct yonder_range range = {
		.from = &from, .from_len = sizeof(from),
		.to = &to, .to_len = sizeof(to),
	};
	struct yonder_iter *iter;
	struct yonder_item item;

	must(yonder_iter_open(fd, &range, &iter));
	while (must(yonder_iter_next(iter, &item))) {
		const struct age_key *entry = item.key;
		struct person person;

		if (load(fd, yonder_key_to_u64(entry->id), &person) &&
		    person.age == yonder_key_to_u64(entry->age))
			printf("%" PRIu64 " %s\n", person.age, person.name);
	}
	yonder_iter_close(iter);
}

int main(int argc, char **argv)
{
	int fd;

	if (argc != 2)
		errx(2, "usage: secondary_index INDEX");
	fd = must(yonder_open(argv[1], YONDER_OPEN_WRITE));

	store(fd, 1, (struct person){ 36, "Ada" });
	store(fd, 2, (struct person){ 85, "Grace" });
	store(fd, 3, (struct person){ 29, "Alan" });
	store(fd, 4, (struct person){ 39, "Edsger" });
	store(fd, 3, (struct person){ 30, "Alan" });
	store(fd, 4, (struct person){ 40, "Edsger" });
	print_aged(fd, 30, 39);

	return must(yonder_close(fd));
}
