"""Runs in the shim's lasting namespace before each call. Compiles each module only once."""


def run(key: str, source: str, function: str, arguments: "tuple[object, ...]") -> str:
    namespace = globals()
    try:
        if key not in namespace:
            module = {name: namespace[name] for name in ("pause", "count_span", "mark_range")}
            module["__name__"] = "liveprof_guest"
            exec(compile(source, "<liveprof>", "exec"), module)
            namespace[key] = module
        return ascii((True, namespace[key][function](*arguments)))
    except Exception as error:
        return ascii((False, f"{type(error).__name__}: {error}"))
