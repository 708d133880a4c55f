/* The pipeline of one input. Call everything from the main thread. */
#pragma once

#include "run/input.h"
#include "web/web.h"

typedef struct Job Job;

/* What the jobs of one run share. */
typedef struct {
  const char *model;
  Web *web; /* Or NULL. */
  /* Called from the main loop when a job has ended. It may free the job. */
  void (*ended)(Job *job, gpointer user_data);
  gpointer user_data;
} JobSettings;

/* Starts the pipeline. `output` may be NULL. A job that cannot start ends with an error. It holds
 * its results back until job_release_results(). */
Job *job_start(const JobSettings *settings, const Input *input, const char *output);
void job_release_results(Job *job);
/* Takes no more frames, and ends once those in flight are written. */
void job_stop(Job *job);
void job_free(Job *job);

const Input *job_get_input(const Job *job);
gboolean job_has_ended(const Job *job);
/* Why the job failed, or NULL. The error is in G_FILE_ERROR if standard output failed, and in
 * G_OPTION_ERROR if the broker's settings are wrong. */
const GError *job_get_error(Job *job);
guint64 job_count_frames(Job *job);
/* From 0 to 1, or negative if the end is not known. */
double job_get_progress(Job *job);
