/* The element with OpenCL drivers that are absent, broken, or list a GPU that cannot be used. Each
 * test is a process of its own, and only its body may touch the driver. */
#include "elements/infer/rig.h"
#include "emulators/icd.h"

#define UNCACHED "device-options=\"opencl-cache=off,load-deadline=300,join-after=0\""
#define AT_ONCE "device=auto device-options=\"opencl-cache=off,join-after=0\""

static const IcdControl *emulate_gpu(IcdFault fault, const char *calls) {
  const IcdControl *icd = icd_control();
  icd->disguise(TRUE, NULL);
  icd->request(fault, calls, 0);
  return icd;
}

static void expect_frames(Rig *rig) {
  rig_push(rig, 10);
  rig_expect(rig, 10);
}

static void expect_prompt_stop(Rig *rig) {
  const GstClockTime start = gst_util_get_timestamp();
  fail_unless(gst_element_set_state(rig->element, GST_STATE_NULL) == GST_STATE_CHANGE_SUCCESS);
  fail_unless(gst_util_get_timestamp() - start < PATIENCE / 2);
}

GST_START_TEST(auto_works_without_a_platform) {
  const char *const vendors[] = {test_scratch_path("nothing"), test_scratch_path("junk.icd")};
  fail_unless(g_file_set_contents(vendors[1], "libm.so.6\n", -1, NULL));
  g_setenv("OCL_ICD_VENDORS", vendors[__i__], TRUE);
  g_autoptr(Rig) rig = rig_new("colours", AT_ONCE);
  expect_frames(rig);
  fail_if(gst_bus_pop_filtered(rig->bus, GST_MESSAGE_ERROR | GST_MESSAGE_WARNING) != NULL);
  g_autoptr(GstElement) element = infer_new("colours", "device=opencl");
  expect_refusal(element, "opencl", "no OpenCL driver has a device");
}
GST_END_TEST

GST_START_TEST(auto_works_with_a_broken_platform) {
  const char *const calls[] = {"*", "clGetDeviceIDs", "clGetDeviceInfo", "clCreateContext"};
  const IcdControl *icd = emulate_gpu(ICD_FAILS, calls[__i__]);
  g_autoptr(Rig) rig = rig_new("colours", AT_ONCE);
  wait_until(icd->count_hits() > 0);
  expect_frames(rig);
  fail_if(gst_bus_pop_filtered(rig->bus, GST_MESSAGE_ERROR) != NULL);
}
GST_END_TEST

GST_START_TEST(auto_takes_a_gpu_and_no_other_opencl_device) {
  const IcdControl *icd = icd_control();
  icd->disguise(__i__, NULL);
  g_autoptr(GstElement) element = infer_new("colours", "device=auto");
  assert_equals_int(icd->count_calls("*"), 0);
  g_autoptr(Rig) rig = rig_new("colours", AT_ONCE);
  wait_until(icd->count_calls(__i__ ? "clCreateContext" : "clGetDeviceIDs") > 0);
  expect_frames(rig);
  assert_equals_int(icd->count_calls("clCreateContext"), __i__);
}
GST_END_TEST

GST_START_TEST(a_gpu_that_cannot_load_is_named_and_the_cpu_takes_its_work) {
  emulate_gpu(__i__ ? ICD_HANGS : ICD_FAILS, "clCreateProgramWithSource");
  g_autoptr(Rig) rig = rig_new("colours", "device=gpu,cpu " UNCACHED);
  /* The element posts the pool's warnings as frames leave. */
  g_autoptr(GstMessage) warning = NULL;
  wait_until((expect_frames(rig), warning = gst_bus_pop_filtered(rig->bus, GST_MESSAGE_WARNING)));
  gst_bus_post(rig->bus, g_steal_pointer(&warning));
  expect_message(rig->bus, GST_MESSAGE_WARNING, "gpu.0", NULL);
  expect_frames(rig);
  expect_prompt_stop(rig);
}
GST_END_TEST

GST_START_TEST(a_gpu_that_cannot_load_is_an_error_when_it_is_alone) {
  emulate_gpu(__i__ ? ICD_HANGS : ICD_FAILS, "clCreateProgramWithSource");
  g_autoptr(GstElement) element = infer_new("colours", "device=gpu " UNCACHED);
  expect_refusal(element, "gpu.0", NULL);
}
GST_END_TEST

GST_START_TEST(a_gpu_that_hangs_in_a_frame_does_not_hold_up_stopping) {
  const IcdControl *icd = emulate_gpu(ICD_WORKS, "*");
  g_autoptr(Rig) rig = rig_new("colours", "device=gpu device-options=\"deadline=3600000\"");
  expect_frames(rig);
  icd->request(ICD_HANGS, "clWaitForEvents", 0);
  rig_push(rig, 1);
  wait_until(icd->count_hits() > 0);
  expect_prompt_stop(rig);
}
GST_END_TEST

static Suite *opencl_suite(void) {
  TCase *cases;
  Suite *suite = infer_suite_new("opencl", &cases);
  tcase_add_loop_test(cases, auto_works_without_a_platform, 0, 2);
  /* Opening PoCL starts no thread, so the tests can still be forked. */
  if (icd_control() == NULL)
    return suite;
  tcase_add_loop_test(cases, auto_works_with_a_broken_platform, 0, 4);
  tcase_add_loop_test(cases, auto_takes_a_gpu_and_no_other_opencl_device, 0, 2);
  tcase_add_loop_test(cases, a_gpu_that_cannot_load_is_named_and_the_cpu_takes_its_work, 0, 2);
  tcase_add_loop_test(cases, a_gpu_that_cannot_load_is_an_error_when_it_is_alone, 0, 2);
  tcase_add_test(cases, a_gpu_that_hangs_in_a_frame_does_not_hold_up_stopping);
  return suite;
}

GST_CHECK_MAIN(opencl)
