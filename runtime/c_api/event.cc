#include "runtime/c_api/handles.h"

int32_t modelc_event_is_ready(const modelc_event* event) {
  return event == nullptr || event->event->IsReady();
}

modelc_error* modelc_event_wait(const modelc_event* event) {
  return modelc::Guarded([&] {
    RETURN_IF_ERROR(modelc::Require(event, "event"));
    return event->event->Wait();
  });
}

void modelc_event_release(modelc_event* event) { delete event; }
