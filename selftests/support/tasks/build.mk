# SPDX-License-Identifier: GPL-2.0-only
# build/tasks is a --task-dir for the tests.

# test-task NAME,SOURCE,FLAGS
define test-task
test-tasks += build/tasks/$1.so
test-tools += tasks/$1.so
tasks/$1.so-srcs := $2
tasks/$1.so-cflags := -fPIC $3
tasks/$1.so-libs := -shared
endef

$(eval $(call test-task,filtered_sum,examples/filtered_sum.c))
$(eval $(call test-task,reader,selftests/support/tasks/unruly.c))
$(eval $(call test-task,writer,selftests/support/tasks/unruly.c,-DFLAGS=YONDER_TASK_WRITES))
$(eval $(call test-task,future,selftests/support/tasks/unruly.c,-DABI=99))

build/selftests/unit/server/task/tasks: | $(test-tasks)

selftests/guest/region/builtin_tasks-libs += -lxxhash
selftests/support/tools/region_rate-libs += -lxxhash
