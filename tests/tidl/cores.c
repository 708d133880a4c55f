/* The rule by which subgraphs share TI's cores. */
#include "compat/cores.h"

/* Loads the subgraphs in the order of their ids, and lists their devices. */
static void check(TdlCores cores, gboolean splits, int each, const char *wanted) {
  g_assert_cmpint(tdl_cores_per_subgraph(&cores), ==, each);
  g_autoptr(GString) all = g_string_new(NULL);
  guint taken = 0;
  for (int id = 0; id < cores.subgraphs; id++) {
    const TdlCoreShare share = tdl_cores_share(&cores, id, splits, taken);
    taken |= share.dsps;
    g_autofree char *text = tdl_core_share_to_string(share);
    g_string_append_printf(all, "%s%s", id > 0 ? " " : "", text);
  }
  g_assert_cmpstr(all->str, ==, wanted);
}

static void test_cores_are_shared_as_ti_does(void) {
  check((TdlCores){4, 2, 1}, TRUE, 4, "eve.0-3,dsp.0-1");
  check((TdlCores){4, 2, 2}, TRUE, 2, "eve.0-1,dsp.0 eve.2-3,dsp.1");
  check((TdlCores){4, 2, 3}, TRUE, 1, "eve.0,dsp.0 eve.1,dsp.1 eve.2");
  check((TdlCores){0, 2, 1}, TRUE, 2, "dsp.0-1");
  check((TdlCores){0, 2, 2}, TRUE, 1, "dsp.0 dsp.1");
  check((TdlCores){4, 2, 2}, FALSE, 2, "eve.0-1 eve.2-3");
  check((TdlCores){1, 2, 1}, TRUE, 1, "eve.0,dsp.0");
}

static void test_more_subgraphs_than_cores_all_get_a_device(void) {
  check((TdlCores){1, 2, 2}, TRUE, 1, "eve.0,dsp.1 dsp.0");
  check((TdlCores){2, 1, 4}, TRUE, 1, "eve.0 eve.1 dsp.0 cpu");
  check((TdlCores){0, 2, 3}, TRUE, 1, "dsp.0 dsp.1 cpu");
  check((TdlCores){0, 0, 2}, TRUE, 0, "cpu cpu");
}

static void test_dsps_go_in_the_order_of_loading(void) {
  const TdlCores cores = {4, 2, 3};
  g_assert_cmphex(tdl_cores_share(&cores, 2, TRUE, 0x0).dsps, ==, 0x1);
  g_assert_cmphex(tdl_cores_share(&cores, 0, TRUE, 0x1).dsps, ==, 0x2);
  g_assert_cmphex(tdl_cores_share(&cores, 1, TRUE, 0x3).dsps, ==, 0x0);
  g_assert_cmphex(tdl_cores_share(&cores, 1, TRUE, 0x2).dsps, ==, 0x1);
}

static void check_no_core_is_shared(const TdlCores *cores, GRand *rand) {
  TdlCoreShare used = {0};
  for (int i = 0, first = g_rand_int_range(rand, 0, cores->subgraphs); i < cores->subgraphs; i++) {
    const TdlCoreShare share =
        tdl_cores_share(cores, (first + i) % cores->subgraphs, g_rand_boolean(rand), used.dsps);
    g_assert_cmphex((share.eves & used.eves) | (share.dsps & used.dsps), ==, 0);
    used = (TdlCoreShare){used.eves | share.eves, used.dsps | share.dsps};
  }
  g_assert_cmphex(used.eves >> cores->eves | used.dsps >> cores->dsps, ==, 0);
}

static void test_no_core_is_given_twice(void) {
  g_autoptr(GRand) rand = g_rand_new_with_seed(1);
  for (int i = 0; i < 2000; i++) {
    const int most = i % 10 == 0 ? TDL_MAX_CORES : 4;
    TdlCores cores;
    cores.eves = g_rand_int_range(rand, 0, most + 1);
    cores.dsps = g_rand_int_range(rand, 0, most + 1);
    cores.subgraphs = g_rand_int_range(rand, 1, 2 * most + 3);
    check_no_core_is_shared(&cores, rand);
  }
}

int main(int argc, char **argv) {
  g_test_init(&argc, &argv, NULL);
  g_test_add_func("/tidl-cores/cores-are-shared-as-ti-does", test_cores_are_shared_as_ti_does);
  g_test_add_func("/tidl-cores/more-subgraphs-than-cores-all-get-a-device",
                  test_more_subgraphs_than_cores_all_get_a_device);
  g_test_add_func("/tidl-cores/dsps-go-in-the-order-of-loading",
                  test_dsps_go_in_the_order_of_loading);
  g_test_add_func("/tidl-cores/no-core-is-given-twice", test_no_core_is_given_twice);
  return g_test_run();
}
