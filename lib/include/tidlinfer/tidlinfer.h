/* libtidlinfer: runs vision models on a pool of devices. Include only this header. */
#pragma once

#include <tidlinfer/common.h>
#include <tidlinfer/description.h>
#include <tidlinfer/image.h>
#include <tidlinfer/model.h>
#include <tidlinfer/options.h>
#include <tidlinfer/pool.h>
#include <tidlinfer/result.h>
#include <tidlinfer/stream.h>
#include <tidlinfer/tensor.h>
#include <tidlinfer/tuner.h>
