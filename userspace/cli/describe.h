/* SPDX-License-Identifier: GPL-2.0-only */
/* What the module says of objects, as JSON. What it could not find out is null. */
#ifndef YONDER_CLI_DESCRIBE_H
#define YONDER_CLI_DESCRIBE_H

#include <yonder.h>

#include "output.h"

/* An enum's name, from an array that a newer module may have outgrown. */
#define NAME_OF(names, value) ((value) < ARRAY_SIZE(names) ? (names)[value] : "unknown")

json_object *describe_object_info(const struct yonder_object_info *info);
json_object *describe_share(const struct yonder_share *share);

#endif
