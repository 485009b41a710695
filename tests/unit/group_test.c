#include "lib/loop/loop.h"

#include "suites.h"

#include <dirent.h>
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum { SIZE = 4, CALL_TURNS = 3 };

enum order { ORDER_COUNT = 1, ORDER_STALL, ORDER_FINISH, ORDER_FAIL };

/* What happened to one loop. Not atomic, so that ThreadSanitizer sees a missing join. */
struct member {
    struct loop *loop;
    unsigned call_turns;
    unsigned counted;
    unsigned counted_before_stop;
    enum loop_phase phase;
    bool destroyed;
    bool destroyed_while_running;
    char thread_name[16];
};

static struct {
    struct member members[SIZE];
    unsigned failing_index;
    unsigned calls_finished;
    int news_fd;
    sem_t stalled;
    sem_t resume;
    struct error error;
} scene;

static void *create(struct loop *loop, void *members, struct error *error)
{
    unsigned index = loop_index(loop);
    if (index == scene.failing_index) {
        fail(error, "no room for loop %u", index);
        return NULL;
    }
    struct member *member = (struct member *)members + index;
    member->loop = loop;
    return member;
}

static void receive(void *state, const void *record)
{
    struct member *member = state;
    switch (*(const enum order *)record) {
    case ORDER_COUNT:
        member->counted++;
        break;
    case ORDER_STALL:
        sem_post(&scene.stalled);
        sem_wait(&scene.resume);
        break;
    case ORDER_FINISH:
        loop_finish(member->loop);
        break;
    case ORDER_FAIL:
        errno = EIO;
        loop_fail(member->loop, "the test ordered it");
        break;
    }
}

/* A drain lasts until ORDER_FINISH. */
static void stop(void *state, enum loop_phase phase)
{
    struct member *member = state;
    if (member->phase == PHASE_RUNNING)
        member->counted_before_stop = member->counted;
    member->phase = phase;
    if (phase == PHASE_ABORTING)
        loop_finish(member->loop);
}

static void destroy(void *state)
{
    struct member *member = state;
    member->destroyed = true;
    member->destroyed_while_running = !loop_has_ended(member->loop);
}

static const struct loop_role role = { .name = "test",
                                       .record_size = sizeof(enum order),
                                       .create = create,
                                       .receive = receive,
                                       .stop = stop,
                                       .destroy = destroy };

static void set_scene(void)
{
    memset(&scene, 0, sizeof scene);
    scene.failing_index = SIZE;
    scene.news_fd = eventfd(0, EFD_SEMAPHORE | EFD_CLOEXEC);
    ck_assert_int_ge(scene.news_fd, 0);
    sem_init(&scene.stalled, 0, 0);
    sem_init(&scene.resume, 0, 0);
}

static void clear_scene(void)
{
    close(scene.news_fd);
    sem_destroy(&scene.stalled);
    sem_destroy(&scene.resume);
}

static struct group *start(void)
{
    struct group *group = group_start(&role, SIZE, scene.members, scene.news_fd, &scene.error);
    ck_assert_msg(group, "%s", scene.error.text);
    return group;
}

static bool post(struct group *group, unsigned index, enum order order)
{
    return loop_post(group_loop(group, index), &order, 1);
}

static void await_news(unsigned count)
{
    eventfd_t one;
    for (unsigned i = 0; i < count; i++)
        ck_assert_int_eq(eventfd_read(scene.news_fd, &one), 0);
}

static unsigned open_descriptors(void)
{
    DIR *directory = opendir("/proc/self/fd");
    ck_assert_ptr_nonnull(directory);
    unsigned count = 0;
    while (readdir(directory))
        count++;
    closedir(directory);
    return count;
}

static bool note_thread_name(struct loop_call *call, void *state)
{
    struct member *member = state;
    pthread_getname_np(pthread_self(), member->thread_name, sizeof member->thread_name);
    return ++member->call_turns == CALL_TURNS;
}

static void note_finish(struct loop_call *call)
{
    scene.calls_finished++;
}

static void await_call(struct group *group)
{
    for (group_finish_calls(group); !scene.calls_finished; group_finish_calls(group))
        await_news(1);
}

START_TEST(a_loop_that_cannot_start_rolls_back_those_before_it)
{
    scene.failing_index = (unsigned)_i;
    unsigned descriptors = open_descriptors();

    ck_assert_ptr_null(group_start(&role, SIZE, scene.members, scene.news_fd, &scene.error));

    ck_assert_uint_eq(scene.error.count, 1);
    assert_contains(scene.error.text, "no room for loop");
    for (unsigned i = 0; i < SIZE; i++) {
        bool started = i < scene.failing_index;
        ck_assert_int_eq(scene.members[i].loop != NULL, started);
        ck_assert_int_eq(scene.members[i].phase, started ? PHASE_ABORTING : PHASE_RUNNING);
        ck_assert_int_eq(scene.members[i].destroyed, started);
        ck_assert(!scene.members[i].destroyed_while_running);
    }
    ck_assert_uint_eq(open_descriptors(), descriptors);
}
END_TEST

START_TEST(a_loop_takes_the_descriptors_that_it_declares_and_gives_them_back)
{
    unsigned descriptors = open_descriptors();
    struct group *group = start();
    ck_assert_uint_le(open_descriptors(), descriptors + SIZE * LOOP_DESCRIPTORS);
    group_free(group);
    ck_assert_uint_eq(open_descriptors(), descriptors);
}
END_TEST

START_TEST(a_call_runs_on_the_named_thread_of_each_loop)
{
    struct group *group = start();
    struct loop_call call = { .run = note_thread_name, .finish = note_finish };
    group_call(group, &call);
    await_call(group);
    ck_assert_str_eq(scene.members[0].thread_name, "echod-test-0");
    ck_assert_str_eq(scene.members[3].thread_name, "echod-test-3");
    group_free(group);
}
END_TEST

START_TEST(a_stuck_loop_holds_up_the_end_of_a_call_but_not_its_caller)
{
    struct group *group = start();
    ck_assert(post(group, 0, ORDER_STALL));
    sem_wait(&scene.stalled);
    struct loop_call call = { .run = note_thread_name, .finish = note_finish };
    group_call(group, &call);
    await_news(SIZE);
    group_finish_calls(group);
    ck_assert_uint_eq(scene.calls_finished, 0);

    sem_post(&scene.resume);
    group_free(group);
    ck_assert_uint_eq(scene.calls_finished, 1);
    for (unsigned i = 0; i < SIZE; i++)
        ck_assert_uint_eq(scene.members[i].call_turns, CALL_TURNS);
}
END_TEST

START_TEST(a_group_has_ended_only_when_all_its_loops_have)
{
    struct group *group = start();
    group_advance(group, PHASE_DRAINING);
    for (unsigned i = 0; i < SIZE; i++) {
        ck_assert(!group_has_ended(group));
        ck_assert(post(group, (i + (unsigned)_i) % SIZE, ORDER_FINISH));
        await_news(1);
    }
    ck_assert(group_has_ended(group));
    ck_assert(!group_has_failed(group));
    group_free(group);
}
END_TEST

START_TEST(a_failed_loop_is_reported_and_the_others_go_on)
{
    unsigned failing = (unsigned)_i;
    struct group *group = start();
    ck_assert(post(group, failing, ORDER_FAIL));
    await_news(1);

    ck_assert(group_has_failed(group));
    ck_assert(!group_has_ended(group));
    struct loop_call call = { .run = note_thread_name, .finish = note_finish };
    group_call(group, &call);
    await_call(group);
    for (unsigned i = 0; i < SIZE; i++) {
        ck_assert_int_eq(post(group, i, ORDER_COUNT), i != failing);
        ck_assert_int_eq(scene.members[i].thread_name[0] != '\0', i != failing);
    }
    group_free(group);
}
END_TEST

START_TEST(a_full_pipe_loses_neither_the_stop_nor_a_record)
{
    struct group *group = start();
    ck_assert(post(group, 0, ORDER_STALL));
    sem_wait(&scene.stalled);
    unsigned posted = 0;
    while (post(group, 0, ORDER_COUNT))
        posted++;

    group_advance(group, PHASE_ABORTING);
    sem_post(&scene.resume);
    await_news(SIZE);

    ck_assert(group_has_ended(group));
    ck_assert_uint_gt(posted, 0);
    ck_assert_uint_eq(scene.members[0].counted_before_stop, posted);
    group_free(group);
}
END_TEST

START_TEST(the_phase_never_moves_back)
{
    struct group *group = start();
    ck_assert(post(group, 0, ORDER_STALL));
    sem_wait(&scene.stalled);
    group_advance(group, PHASE_ABORTING);
    group_advance(group, PHASE_DRAINING);
    sem_post(&scene.resume);
    await_news(SIZE);

    ck_assert(group_has_ended(group));
    ck_assert_int_eq(scene.members[0].phase, PHASE_ABORTING);
    group_free(group);
}
END_TEST

Suite *group_suite(void)
{
    TCase *tests;
    Suite *suite = suite_of("group", &tests);
    tcase_add_checked_fixture(tests, set_scene, clear_scene);
    tcase_add_loop_test(tests, a_loop_that_cannot_start_rolls_back_those_before_it, 0, SIZE);
    tcase_add_test(tests, a_loop_takes_the_descriptors_that_it_declares_and_gives_them_back);
    tcase_add_test(tests, a_call_runs_on_the_named_thread_of_each_loop);
    tcase_add_test(tests, a_stuck_loop_holds_up_the_end_of_a_call_but_not_its_caller);
    tcase_add_loop_test(tests, a_group_has_ended_only_when_all_its_loops_have, 0, SIZE);
    tcase_add_loop_test(tests, a_failed_loop_is_reported_and_the_others_go_on, 0, SIZE);
    tcase_add_test(tests, a_full_pipe_loses_neither_the_stop_nor_a_record);
    tcase_add_test(tests, the_phase_never_moves_back);
    return suite;
}
