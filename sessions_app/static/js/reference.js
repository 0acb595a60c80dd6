// Shows the API's schema. A request that is tried here is sent with the visitor's login.

const csrfToken = document.querySelector("meta[name=csrf-token]").content;

SwaggerUIBundle({
  url: "/openapi.json",
  dom_id: "#reference",
  deepLinking: true,
  defaultModelsExpandDepth: 0,
  validatorUrl: null,
  requestInterceptor(request) {
    request.headers["X-CSRFToken"] = csrfToken;
    return request;
  },
});
