// Times a service's requests by route, from the variables of its framework's own functions.
//
// `engines/services.py` names those functions and their variables. Nothing that a client sends
// gets into a name: a route is the program's pattern, and an unusual method is "OTHER".
#pragma once

#include "python/open_calls.h"
#include "python/python_api.h"

// All of these run on the program's threads, with the GIL, and leave its exception alone. Any
// object may be NULL.

// False for a lifespan, a WebSocket, and an application that is mounted in another.
bool route_is_asgi_request(PyObject *scope);

void route_end_asgi(PyObject *scope, struct open_call call);
// A streamed response is only counted by route_end_stream().
void route_end_wsgi(PyObject *context, PyObject *response, PyObject *error, struct open_call call);
// One that began before `since` is left over from an earlier viewer.
void route_end_stream(PyObject *response, uint64_t since);
